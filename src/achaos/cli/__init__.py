"""The `achaos` command."""

import gc
import sys

INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 10_000  # start-up and relaying make many objects, and hardly any cycles


def main() -> None:
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["mcp-proxy"]:
            gc.set_threshold(_OBJECTS_PER_COLLECTION)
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
