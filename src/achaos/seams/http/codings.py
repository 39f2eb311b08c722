"""Compressed request bodies. They are decoded, so that no call slips past a fault or the trace."""

from collections.abc import Callable

from aiohttp import compression_utils

from achaos.seams.http.exchange import Refusal

_DECODERS: dict[bytes, Callable[[], compression_utils.DecompressionBaseHandler]] = {
    b"gzip": lambda: compression_utils.ZLibDecompressor("gzip"),
    b"deflate": compression_utils.ZLibDecompressor,
    b"br": compression_utils.BrotliDecompressor,
    b"zstd": compression_utils.ZSTDDecompressor,
}
KNOWN = frozenset(_DECODERS)


def decode(body: bytes, coding: bytes, limit: int) -> bytes:
    coding = coding.lower()
    if coding in (b"", b"identity"):
        return body
    if coding not in _DECODERS:
        raise Refusal(415, "The request's Content-Encoding is not gzip, deflate, br or zstd.")
    try:
        decoded = _DECODERS[coding]().decompress_sync(body, max_length=limit + 1)
    except Exception as error:  # each library has its own
        raise Refusal(400, f"The request's body is not valid {coding.decode()}.") from error
    if len(decoded) > limit:
        raise Refusal.too_large(limit)
    return decoded
