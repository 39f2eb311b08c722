"""The `achaos` command."""

import sys

INTERRUPTED = 130


def main() -> None:
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["mcp-proxy"]:
            from achaos.cli.head_start import head_start

            with head_start(arguments):
                _dispatch(arguments)
        else:
            _dispatch(arguments)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _dispatch(arguments: list[str]) -> None:
    from achaos.cli.app import dispatch

    dispatch(arguments)
