"""The process that the stdio proxy starts as its server when the real one speaks HTTP.

It is a process so that the proxy treats it like any other, crashes included. Its settings come in a variable,
because a command line would show their tokens to every user of the machine.
"""

import asyncio
import json
import os
import sys

from achaos.core.errors import UserError
from achaos.core.housekeeping import housekeeping
from achaos.core.terminal_escape import printable
from achaos.logins.lending import Login
from achaos.net.cookies import Cookies
from achaos.net.server import run_loop, stop_signals
from achaos.net.upstream import Upstream
from achaos.protocols.lines import Oversized
from achaos.seams.mcp.http import BRIDGE_SETTINGS, SECRET_LINE
from achaos.seams.mcp.http.backend import HttpServer
from achaos.seams.mcp.http.lines import LineWriter, read_lines
from achaos.seams.mcp.http.stdio_to_http import RemoteServer

_SHORTEST_SECRET_COOKIE = 20


async def relay(upstream: Upstream, *, tells_secrets: bool) -> int:
    """It is the HTTP client, so it has the cookies and the login. The proxy records, so it is told of them."""
    output = LineWriter(1)
    upstream.cookies = cookies = Cookies()

    def tell(secret: str) -> None:
        if tells_secrets:
            output.write(SECRET_LINE + secret.encode())

    async def emit(message: bytes) -> None:
        # Only if echoed: a cookie that is new with each reply would crowd out the other secrets.
        for value in cookies.values():
            if len(value) >= _SHORTEST_SECRET_COOKIE and value.encode() in message:
                tell(value)
        await output.write(message)

    login = Login(upstream, tell)
    backend = HttpServer(upstream, login)
    server = RemoteServer(backend, emit, login)

    async def take(line: bytes | Oversized) -> None:
        if isinstance(line, bytes):  # the proxy has refused the others
            await server.send(line)

    async def serve_input() -> None:
        await read_lines(0, take).wait()
        await server.finish()

    with stop_signals() as stopped:
        async with backend:
            ends = [
                asyncio.ensure_future(each) for each in (serve_input(), stopped(), server.has_gone.wait())
            ]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await server.close()
    if server.has_gone.is_set():
        print("achaos: The upstream closed its event stream, which ends the session.", file=sys.stderr)
    return int(server.has_gone.is_set())


def main() -> int:
    try:
        upstream = Upstream(**json.loads(os.environ[BRIDGE_SETTINGS]))
        with housekeeping():
            return run_loop(relay(upstream, tells_secrets="--tell-secrets" in sys.argv))
    except UserError as error:
        print(f"achaos: {printable(str(error))}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
