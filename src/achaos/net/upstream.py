"""The client side of a proxy. Unasked it adds nothing: no cookies, no retries, no read timeout."""

import base64
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Self

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from achaos.core.errors import UserError
from achaos.core.limits import KIB, spelled
from achaos.net import compression
from achaos.net import headers as http_headers
from achaos.net.cookies import Cookies
from achaos.net.headers import Headers
from achaos.net.listen import HttpLimits, is_loopback
from achaos.net.outbound import CONNECT_SECONDS, Outbound
from achaos.net.request import HttpError

GATEWAY_FAILURES = (502, 504)  # the server behind the gateway may have acted
# Below the 5 s after which uvicorn and Node close an idle socket, so a request never meets a dying one.
_KEEP_ALIVE_SECONDS = 4
_MAX_REDIRECTS = 5
_LARGE_BODY = 64 * KIB
_LAST_STATUS = 599
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_BEFORE_SENDING = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


class UpstreamError(HttpError):
    """A real failure of the upstream: a 502, or a dropped socket in mid-reply. It names no path or query."""

    def __init__(self, message: str, *, was_sent: bool = True) -> None:
        super().__init__(502, message)
        self.was_sent = was_sent  # so the upstream may have acted on the request

    @classmethod
    def too_large(cls, limit: int) -> "UpstreamError":
        return cls(f"The upstream's reply is larger than {spelled(limit)} (ACHAOS_MAX_MESSAGE).")


class _LargeBody(aiohttp.BytesPayload):
    """aiohttp would copy it, to send it in one piece with the headers."""

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        writer.send_headers()
        await super().write_with_length(writer, content_length)


class UpstreamResponse:
    """An upstream's response, decoded. Use it in `with`: leaving early closes the connection."""

    __slots__ = ("_limit", "_response", "headers", "length", "status")

    def __init__(self, response: aiohttp.ClientResponse, limit: int) -> None:
        self._response = response
        self._limit = limit
        self.status = response.status
        self.headers = http_headers.end_to_end(
            [(name.lower(), value) for name, value in response.raw_headers]
        )
        if self.status > _LAST_STATUS:
            response.close()
            raise UpstreamError(f"The upstream answered with the status {self.status}, which HTTP lacks.")
        if http_headers.hold_control_characters(self.headers):
            response.close()
            raise UpstreamError("A header of the upstream's reply holds a control character.")
        self._take_coding()
        length = http_headers.find(self.headers, b"content-length")
        self.length = None if length is None else int(length)

    def _take_coding(self) -> None:
        if http_headers.find(self.headers, b"content-encoding") and compression.applied(self.headers):
            # aiohttp undoes one coding, and only if it is named alone.
            named = b",".join(value for name, value in self.headers if name == b"content-encoding")
            if named.lower() not in compression.KNOWN:
                self._response.close()
                raise UpstreamError(
                    "The upstream's Content-Encoding is not one of gzip, deflate, br or zstd."
                )
            self.headers = http_headers.for_other_bytes(
                self.headers, (b"content-encoding", b"content-length")
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._response.release()

    @property
    def finished(self) -> bool:
        """Whether the whole body has been read."""
        return self._response.content.at_eof()

    async def read_some(self) -> bytes:
        """Whatever has arrived, as soon as anything has; empty at the end."""
        try:
            return await self._response.content.readany()
        except _NETWORK_ERRORS as error:
            if unread := self._unread_before(error):
                return unread
            raise UpstreamError("The upstream's reply broke off.") from error

    def _unread_before(self, error: BaseException) -> bytes:
        """aiohttp raises ahead of the bytes that it still holds, which a client would have got first."""
        content = self._response.content
        content.set_exception(None)  # type: ignore[arg-type]
        try:
            return content.read_nowait()
        except _NETWORK_ERRORS:
            return b""
        finally:
            content.set_exception(error)

    async def read(self) -> bytes:
        """The whole body, up to the limit on a message."""
        chunks, size = [], 0
        while chunk := await self.read_some():
            chunks.append(chunk)
            size += len(chunk)
            if size > self._limit:
                raise UpstreamError.too_large(self._limit)
        return b"".join(chunks)


class Upstream:
    """Build it anywhere (bad options raise UserError); use it inside `async with`, on the serving loop."""

    _set_here = frozenset({b"host", b"content-length", b"accept-encoding", b"expect"})
    _decodes = True

    def __init__(self, url: str, *, headers: Iterable[str] = (), ca_file: str | Path | None = None) -> None:
        given = parse_url(url)
        self.url = given.with_user(None).with_fragment(None)
        self.origin = self.url.origin()
        self.limits = HttpLimits()
        self._added = http_headers.replaced(_basic_auth(given), http_headers.parse_options(headers))
        self._replaced = self._set_here | {name for name, _ in self._added}
        self.has_authorization = b"authorization" in self._replaced
        self.tls = _trusting(ca_file) if ca_file else None
        self.cookies: Cookies | None = None  # only where there is one client, and it keeps none itself
        self._outbound: Outbound | None = None
        self._session: aiohttp.ClientSession

    def by_way_of(self, outbound: Outbound) -> Self:
        """With a command's proxy and authorities, rather than this process's."""
        self._outbound, self.tls = outbound, outbound.tls if self.url.scheme == "https" else None
        return self

    def __str__(self) -> str:
        """Safe to show: credentials and the query are left out."""
        return str(self.url.with_query(None))

    async def __aenter__(self) -> Self:
        connector = aiohttp.TCPConnector(
            limit=0,
            ssl=self.tls or True,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            resolver=aiohttp.ThreadedResolver(),
        )
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=self._decodes,
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            max_line_size=self.limits.max_header_bytes,
            max_field_size=self.limits.max_header_bytes,
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def below(self, raw_path: str = "", query: str = "") -> URL:
        """The upstream's URL with a path appended and a query added, both already percent-encoded."""
        if not raw_path and not query:
            return self.url
        path = self.url.raw_path.rstrip("/") + raw_path if raw_path else self.url.raw_path
        own = self.url.raw_query_string
        return self.at(path, query if query == own else "&".join(filter(None, (own, query))))

    def at(self, raw_path: str, query: str = "") -> URL:
        """A URL on the upstream's origin, whatever the path holds."""
        scheme, authority = self.url.scheme, self.url.raw_authority
        return URL.build(scheme=scheme, authority=authority, path=raw_path, query_string=query, encoded=True)

    async def send(
        self, method: str, url: URL, headers: Headers, body: bytes = b"", *, stay: bool = False
    ) -> UpstreamResponse:
        """Passes on a client's request, and returns once the reply's headers are in.

        Redirects within the origin are followed here; a client that followed one would leave the proxy.
        With `stay`, a redirect may change only a final slash: another path may be another's server.
        """
        outgoing = [("Accept-Encoding", "identity"), *self.outgoing(headers, url)]
        for _ in range(_MAX_REDIRECTS + 1):
            sent = self.cookies.added_to(outgoing, url) if self.cookies else outgoing
            response = await self._request(method, url, sent, body)
            if self.cookies:
                self.cookies.keep(response.headers.getall("Set-Cookie", ()), url)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return UpstreamResponse(response, self.limits.max_message_bytes)
            response.release()
            asked, url = url, _redirected(url, response.headers["Location"])
            if stay and (url.raw_path.rstrip("/"), url.query) != (asked.raw_path.rstrip("/"), asked.query):
                raise UpstreamError("The upstream redirected, and a login never follows. Use its new URL.")
            if response.status == 303 or (response.status < 303 and method == "POST"):
                method, body = "GET", b""
        raise UpstreamError(f"The upstream redirected more than {_MAX_REDIRECTS} times.")

    async def _request(
        self, method: str, url: URL, headers: list[tuple[str, str]], body: bytes | AsyncIterator[bytes]
    ) -> aiohttp.ClientResponse:
        proxy = (
            self._outbound.proxy_for(url) if self._outbound else _outbound_proxy(url.scheme, url.host or "")
        )
        data = _LargeBody(body) if isinstance(body, bytes) and len(body) > _LARGE_BODY else body or None
        try:
            return await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False, proxy=proxy
            )
        except _NETWORK_ERRORS as error:
            raise UpstreamError(
                f"The upstream {url.origin()} {_describe(error)}.",
                was_sent=not isinstance(error, _BEFORE_SENDING),
            ) from error

    def host_for(self, url: URL, headers: Headers) -> bytes:
        """The Host that a request with these headers will have."""
        kept = None if b"host" in self._replaced else http_headers.find(headers, b"host")
        return http_headers.find(self._added, b"host") or kept or (url.host_port_subcomponent or "").encode()

    def outgoing(self, headers: Headers, url: URL) -> list[tuple[str, str]]:
        origin = http_headers.find(headers, b"origin")
        if origin is not None and origin.partition(b"://")[2] == http_headers.find(headers, b"host"):
            headers = http_headers.replaced(headers, [(b"origin", str(self.origin).encode())])
        headers = http_headers.without(http_headers.end_to_end(headers), self._replaced) + self._added
        if url is not self.url and not same_origin(url, self.url):
            headers = http_headers.for_another_origin(headers)
        return [(name.decode(), _text(value)) for name, value in headers]


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def parse_url(text: str, what: str = "--upstream") -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise UserError(f"{what} must be an http:// or https:// URL, such as http://127.0.0.1:3000.")


def _basic_auth(url: URL) -> Headers:
    if url.user is None and url.password is None:
        return []
    return [
        (b"authorization", b"Basic " + base64.b64encode(f"{url.user or ''}:{url.password or ''}".encode()))
    ]


def _trusting(ca_file: str | Path) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(ca_file)
    except ssl.SSLError as error:
        raise UserError(f"--ca-file: {ca_file} holds no PEM certificate.") from error
    except OSError as error:
        raise UserError(f"--ca-file: cannot read {ca_file}: {error.strerror}.") from error
    return context


def _redirected(url: URL, location: str) -> URL:
    try:
        target = url.join(URL(location))
        if same_origin(target, url):
            return target.with_user(None)
        elsewhere = target.origin()
    except ValueError as error:
        raise UpstreamError("The upstream redirected to something that is not a URL.") from error
    raise UpstreamError(f"The upstream redirected to {elsewhere}. Give that address to --upstream.")


@lru_cache(maxsize=64)
def _outbound_proxy(scheme: str, host: str) -> str | None:
    """Reads HTTPS_PROXY and NO_PROXY once a host; aiohttp would do so on a thread for every request."""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    proxy = urllib.request.getproxies().get(scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy  # as curl and httpx read it


def _text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def _describe(error: Exception) -> str:
    """In our own words, because aiohttp's quote the URL, whose query may hold a token."""
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"was refused by the outbound proxy (HTTPS_PROXY), with HTTP {error.status}"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "is behind an outbound proxy (HTTPS_PROXY or HTTP_PROXY) that cannot be reached"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "not trusted")
        advice = "For a private CA, pass --ca-file or set SSL_CERT_FILE"
        return f"has a certificate that failed its check ({reason}). {advice}"
    if isinstance(error, aiohttp.ClientSSLError):
        return "did not complete a TLS handshake"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "has a name that does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot be reached: {os.strerror(error.errno) if error.errno else 'no connection'}"
    if isinstance(error, TimeoutError):
        return f"accepted no connection within {CONNECT_SECONDS} s"
    if isinstance(error, aiohttp.ClientResponseError):
        return "sent no valid HTTP reply"
    return "closed the connection before it replied"
