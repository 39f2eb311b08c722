"""`--profile` and `--profile-file`, for every command that injects."""

from pathlib import Path
from typing import Annotated

from typer import Option

from achaos.core.errors import UserError

USUAL_FILE = Path("chaos.toml")

Profile = Annotated[
    str | None,
    Option(
        "--profile",
        metavar="NAME",
        envvar="ACHAOS_PROFILE",
        rich_help_panel="Chaos",
        help="Use this one of a file's `profiles`.",
    ),
]
ProfileFile = Annotated[
    Path | None,
    Option(
        "--profile-file",
        metavar="FILE",
        envvar="ACHAOS_PROFILE_FILE",
        rich_help_panel="Chaos",
        help=f"Where it is. Default: the files given, or {USUAL_FILE}.",
    ),
]


def fault_files(given: list[Path] | None, profile: str | None, profile_file: Path | None) -> list[Path]:
    if profile_file and not profile:
        raise UserError("--profile-file needs --profile NAME.")
    files = [*(given or ()), *([profile_file] if profile_file else [])]
    return files or ([USUAL_FILE] if profile else [])
