import asyncio
import signal
import sys
import threading

import httpx
import pytest

from achaos.core.errors import UserError
from achaos.net.listen import HttpLimits, Listen
from achaos.net.request import HttpError, as_app, with_side_routes
from achaos.net.server import serving_in_thread
from tests.support.compressors import COMPRESSORS
from tests.support.listeners import Listener, connect, read_until
from tests.support.waiting import PATIENCE

HEAD = b"POST %s HTTP/1.1\r\nhost: localhost\r\n"
cancelled = threading.Event()


async def handle(exchange):
    body = await exchange.read()
    if exchange.path == "/":
        await exchange.respond(200, [], body)
        return
    await exchange.start(200, [])
    await exchange.write(b"first")
    if exchange.path == "/fail":
        raise HttpError(502, "too late to say so")
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.set()


async def health(exchange):
    await exchange.respond(200, [], b"side")


@pytest.fixture(scope="module")
def url():
    app = with_side_routes(as_app(handle), {"/healthz": as_app(health)})
    with serving_in_thread(app, Listen(limits=HttpLimits(1000, 2000))) as url:
        yield url


@pytest.fixture(scope="module")
def client(url):
    with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
        yield client


def exchange_bytes(url, request):
    with connect(url) as connection:
        connection.sendall(request)
        return read_until(connection)


def test_side_routes_get_their_paths_and_the_app_the_rest(client):
    assert client.get("/healthz/deep").text == "side"
    assert client.post("/", content=b"main").text == "main"


@pytest.mark.parametrize("headers", [{"host": "evil.invalid"}, {"origin": "http://evil.invalid"}])
@pytest.mark.parametrize("path", ["/", "/healthz"])
def test_the_guard_covers_every_route(client, path, headers):
    response = client.get(path, headers=headers)
    assert response.status_code == 403
    assert "ACHAOS_ALLOWED_HOSTS" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (HEAD % b"/" + b"content-length: 1001\r\n\r\n", 413),
        (HEAD % b"/" + b"transfer-encoding: chunked\r\n\r\n" + (b"100\r\n" + b"x" * 256 + b"\r\n") * 4, 413),
        (HEAD % b"/" + b"x: " + b"y" * 3000 + b"\r\n\r\n", 431),
        (HEAD % b"/" + b"x: " + b"y" * 300_000, 431),
        (b"\x16\x03\x01 not http\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\n\r\n", 403),
    ],
    ids=["declared", "chunked", "header", "endless header", "not http", "no host"],
)
def test_a_request_past_a_limit_is_refused_without_waiting_for_its_end(url, request_bytes, status):
    assert exchange_bytes(url, request_bytes).startswith(b"HTTP/1.1 %d " % status)


def test_slow_senders_are_cut_off_but_slow_responses_are_not():
    listen = Listen(limits=HttpLimits(max_send_seconds=1))
    with serving_in_thread(as_app(handle), listen) as url, connect(url) as stream:
        stream.sendall(HEAD % b"/stream" + b"\r\n")
        read_until(stream, b"first")
        with connect(url) as silent, connect(url) as in_head, connect(url) as in_body:
            in_head.sendall(HEAD % b"/")
            in_body.sendall(HEAD % b"/" + b"content-length: 9\r\n\r\nabc")
            assert read_until(silent) == b""
            assert b" 408 " in read_until(in_head)
            assert b" 408 " in read_until(in_body)
        stream.setblocking(False)
        with pytest.raises(BlockingIOError):
            stream.recv(1)


def test_the_handler_is_cancelled_when_the_client_leaves(url):
    cancelled.clear()
    with connect(url) as connection:
        connection.sendall(HEAD % b"/stream" + b"\r\n")
        read_until(connection, b"first")
    assert cancelled.wait(PATIENCE)


def test_a_client_that_leaves_after_a_large_body_is_noticed_too():
    """Reading pauses after a large piece. Whether the last one is large is up to the system, so several are sent."""
    with serving_in_thread(as_app(handle)) as url:
        for size in range(100_000, 1_000_000, 45_000):
            cancelled.clear()
            with connect(url) as connection:
                connection.sendall(HEAD % b"/stream" + b"content-length: %d\r\n\r\n%b" % (size, b"x" * size))
                read_until(connection, b"first")
            assert cancelled.wait(PATIENCE)


def test_a_failure_in_mid_response_drops_the_socket_after_what_was_written(url):
    assert exchange_bytes(url, HEAD % b"/fail" + b"\r\n").endswith(b"5\r\nfirst\r\n")


def test_large_and_small_bodies_that_are_sent_without_waiting_stay_apart():
    bodies = [b"a" * 700_000, b"b", b"c" * 20_000, b"d" * 300_000]
    heads = [HEAD % b"/" + b"content-length: %d\r\n" % len(body) for body in bodies]
    heads[-1] += b"connection: close\r\n"
    requests = b"".join(head + b"\r\n" + body for head, body in zip(heads, bodies, strict=True))
    with serving_in_thread(as_app(handle)) as url, connect(url) as connection:
        sender = threading.Thread(target=connection.sendall, args=(requests,))
        sender.start()
        replies = read_until(connection).split(b"HTTP/1.1 200")[1:]
        sender.join()
    assert [reply.partition(b"\r\n\r\n")[2] for reply in replies] == bodies


def test_an_offer_to_upgrade_is_declined_and_the_body_kept(url):
    offer = b"connection: Upgrade, close\r\nupgrade: h2c\r\ncontent-length: 4\r\n\r\nbody"
    assert exchange_bytes(url, HEAD % b"/" + offer).endswith(b"\r\n\r\nbody")


@pytest.mark.parametrize(("coding", "compress"), COMPRESSORS.items())
def test_compressed_requests_are_decoded_within_the_limit(client, monkeypatch, coding, compress):
    monkeypatch.setenv("ACHAOS_MAX_MESSAGE", "5000")
    headers = {"content-encoding": coding}
    assert client.post("/", content=compress(b"a" * 5000), headers=headers).content == b"a" * 5000
    assert client.post("/", content=compress(b"a" * 200_000), headers=headers).status_code == 413
    assert client.post("/", content=b"\xff" * 20, headers=headers).status_code == 400


def test_a_port_in_use_is_a_user_error(url):
    with pytest.raises(UserError, match="Cannot listen on"), serving_in_thread(health, Listen.parse(url)):
        pass


SERVE = """
import asyncio
from achaos.net import listen, request, server
async def handle(exchange):
    await exchange.start(200, [])
    await asyncio.Event().wait()
server.serve(request.as_app(handle), listen.Listen(), name="test")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_server_cleanly_with_a_stream_open(number):
    with Listener([sys.executable, "-c", SERVE]) as server, connect(server.url) as connection:
        connection.sendall(HEAD % b"/" + b"\r\n")
        read_until(connection, b"\r\n\r\n")
        server.process.send_signal(number)
        assert server.process.wait(PATIENCE) == 0
        assert server.stderr == f"achaos: test listening on {server.url}\n"


@pytest.mark.parametrize(("size", "status"), [(1900, 200), (2000, 431)])
def test_headers_may_come_close_to_their_limit(url, size, status):
    request = HEAD % b"/" + b"connection: close\r\nx: " + b"y" * size + b"\r\n\r\n"
    assert exchange_bytes(url, request).startswith(b"HTTP/1.1 %d " % status)
