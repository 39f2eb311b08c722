"""What the paths in a run's commands and variables mean, once its processes work in a copy of the workspace."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from achaos.experiments.targets import Server, Target, expanded
from achaos.runner.state.template import WorkspaceCopy

_BASE = re.compile(r"(?<!\$)\{base\}")
_PLACEHOLDER = re.compile(r"(?<!\$)\{(workspace|python)\}")
_FLAG = re.compile(r"(--?[\w-]+=)?(.*)", re.DOTALL)
_PYTHON = re.compile(r"\{python\}|python[\d.]*(?:\.exe)?")
_RUNS_SCRIPTS = re.compile(
    rf"{_PYTHON.pattern}|(?:ba|da|k|z)?sh|node|deno|bun|npx|tsx|uv|ruby|perl|php|pwsh|Rscript|pytest|bats"
)
# Set for a git hook, they would lead git from the copy back to the user's repository.
_GIT_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_FOR_SERVERS = ("ACHAOS_RUN_ID", "ACHAOS_WORKSPACE", "GIT_CEILING_DIRECTORIES")
_MODULE_PATHS = ("PYTHONPATH", "NODE_PATH")
_PATH_VARIABLES = ("ACHAOS_HOME", "ACHAOS_KILL_FILE", "PATH", *_MODULE_PATHS)


def based(words: Iterable[str], beside: Path) -> tuple[str, ...]:
    return tuple(_BASE.sub(lambda _: str(beside), word) for word in words)


class RunPaths:
    """`start` is where achaos was started, and `beside` the experiment's folder."""

    def __init__(self, copy: WorkspaceCopy | None, start: Path, beside: Path | None) -> None:
        self._copy, self.start, self._beside = copy, start, beside
        self._outside = list(dict.fromkeys([start, beside or start]))
        self.folder = copy.folder if copy else str(start)
        self._borrowed: dict[str, tuple[str, int]] = {}  # files outside, with their word and their time

    def variables(self) -> dict[str, str | None]:
        """Those that differ in the workspace. None: it is unset."""
        if self._copy is None:
            return {}
        changed: dict[str, str | None] = dict.fromkeys(_GIT_VARIABLES)
        for name in filter(os.environ.get, _PATH_VARIABLES):
            parts = [os.path.expanduser(part) for part in os.environ[name].split(os.pathsep)]
            whole = os.pathsep.join(os.path.abspath(self.start / part) for part in parts)
            changed[name] = self._redirected(whole) if name in _MODULE_PATHS else whole
        return changed | {
            "PWD": self.folder,
            "ACHAOS_WORKSPACE": self.folder,
            "GIT_CEILING_DIRECTORIES": self._copy.scratch,
        }

    def command(self, words: Sequence[str]) -> list[str]:
        """For a setup, a check or a teardown.

        Only a script is given files from outside. `rm` and `test` must mean the workspace's, even when it has none
        of that name.
        """
        program, *arguments = words
        finding = self._word if self._runs_a_script(words) else self._text
        return [self._word(program), *map(finding, arguments)]

    def hint(self, words: Sequence[str]) -> str:
        """For such a command, when it has failed."""
        unfound = () if self._runs_a_script(words) else words[1:]
        word = next((each for each in unfound if self._found_outside(each, self.folder)), None)
        return f"\n({word} is not in the workspace. {{base}} names the experiment's folder.)" if word else ""

    def target(self, target: Target, variables: Mapping[str, str]) -> Target:
        if self._copy is None:
            return target.model_copy(update={"env": expanded(target.env, variables)})
        env = {name: self._word(value) for name, value in expanded(target.env, variables).items()}
        changes = {
            "command": tuple(map(self._word, target.command)),
            "env": env | self.module_path(target.command, {**variables, **env}, inline=True),
            "task": target.task and self._text(target.task),
            "turns": tuple(map(self._text, target.turns)),
            "args": self._texts(target.args),
        }
        return target.model_copy(update=changes)

    def server(self, server: Server, variables: Mapping[str, str]) -> Server:
        """Clients strip the environment, so a server is told all that it needs."""
        server = server.filled(variables)
        ours = {name: value for name, value in variables.items() if name in _FOR_SERVERS}
        if self._copy is None or server.command is None:
            return server.model_copy(update={"env": ours | server.env})
        cwd, words = self._directory(server.cwd or "."), (server.command, *server.args)
        command, *arguments = (self._word(word, cwd) for word in words)
        env = {name: self._word(value, cwd) for name, value in server.env.items()}
        env = ours | env | self.module_path(words, {**variables, **env}, inline=True)
        return server.model_copy(
            update={"command": command, "args": tuple(arguments), "env": env, "cwd": cwd}
        )

    def module_path(
        self, words: Sequence[str], env: Mapping[str, str], inline: bool = False
    ) -> dict[str, str]:
        """`python -m` looks in the working directory, which has moved. With `inline`, so does `python -c`."""
        if self._copy is None or not any(_PYTHON.fullmatch(os.path.basename(word)) for word in words):
            return {}
        if "-m" in words[:-1]:
            top = words[words.index("-m") + 1].partition(".")[0]
            holders = [
                str(folder)
                for folder in (Path(self.folder), *self._outside)
                if any(os.path.exists(folder / name) for name in (top, f"{top}.py"))
            ][:1]
        else:
            holders = list(map(str, self._outside)) if inline and "-c" in words else []
        more = [each for each in map(self._redirected, holders) if each != self.folder]
        return {"PYTHONPATH": os.pathsep.join(filter(None, [env.get("PYTHONPATH"), *more]))} if more else {}

    def changed_outside(self) -> list[str]:
        """A warning for each file that was found outside the workspace, and then written to."""
        return [
            f"The run changed {path}, which is outside its workspace. "
            f"For a file of the run's own, write {{workspace}}/{word}."
            for path, (word, changed) in self._borrowed.items()
            if _changed_at(path) != changed
        ]

    def _runs_a_script(self, words: Sequence[str]) -> bool:
        is_the_users = os.sep in words[0] and not os.path.isabs(words[0])
        return is_the_users or bool(_RUNS_SCRIPTS.fullmatch(os.path.basename(words[0])))

    def _redirected(self, text: str) -> str:
        return self._copy.redirected(text) if self._copy else text

    def _is_original(self, path: str) -> bool:
        return self._copy is not None and self._redirected(path).startswith(self.folder)

    def _text(self, text: str) -> str:
        values = {"workspace": self.folder, "python": sys.executable}
        text = self._redirected(*based([text], self._beside or self.start))
        return _PLACEHOLDER.sub(lambda found: values[found[1]], text)

    def _texts(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._texts(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._texts, value))
        return self._text(value) if isinstance(value, str) else value

    def _word(self, word: str, within: str | None = None) -> str:
        flag, name = _FLAG.fullmatch(word).groups("")  # type: ignore[union-attr]
        if (path := self._found_outside(name, within or self.folder)) is None:
            return self._text(word)
        place = self._redirected(path)
        if self._copy and place == path and os.path.isfile(path):
            self._borrowed.setdefault(path, (name, _changed_at(path)))
        return flag + place

    def _found_outside(self, name: str, within: str) -> str | None:
        """A name with no dot and no slash is a plain word."""
        if os.path.isabs(name) or not (os.path.splitext(name)[1] or os.sep in name):
            return None
        if os.path.lexists(os.path.join(within, name)) or (self._copy and self._copy.had(name)):
            return None
        for folder in self._outside:
            path = os.path.abspath(folder / name)
            if os.path.exists(path) or (self._is_original(path) and not self._is_original(str(folder))):
                return path
        return None

    def _directory(self, name: str) -> str:
        inside = os.path.normpath(os.path.join(self.folder, self._text(name)))
        outside = (self._redirected(os.path.abspath(folder / name)) for folder in self._outside)
        return next(filter(os.path.isdir, (inside, *outside)), inside)


def _changed_at(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0
