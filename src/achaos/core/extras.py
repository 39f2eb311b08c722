"""Optional dependencies, and how to install one that is missing."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from achaos.core.errors import UserError


class MissingExtra(UserError, ImportError):
    pass


@contextmanager
def needing(extra: str, feature: str) -> Iterator[None]:
    """Around the imports that the extra provides."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"{feature} needs the `{extra}` extra ({error}). Install it with:\n  {install_command(extra)}"
        ) from None


def install_command(extra: str) -> str:
    """It names the extra's own packages and this interpreter, so it works however achaos was installed."""
    from importlib.metadata import PackageNotFoundError, requires
    from importlib.util import find_spec

    try:
        requirements = [each.replace('"', "'").partition(";") for each in requires("achaos") or ()]
    except PackageNotFoundError:
        requirements = []
    packages = [name.strip() for name, _, marker in requirements if f"extra == '{extra}'" in marker]
    has_pip = find_spec("pip") is not None
    installer = (
        [sys.executable, "-m", "pip", "install"]
        if has_pip
        else ["uv", "pip", "install", "-p", sys.executable]
    )
    return shlex.join([*installer, *(packages or [f".[{extra}]"])])
