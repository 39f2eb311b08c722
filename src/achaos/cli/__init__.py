"""The `achaos` command."""

import sys


def main() -> None:
    from achaos.cli.app import dispatch

    dispatch(sys.argv[1:])
