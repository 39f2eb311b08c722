"""What an experiment runs, and what stands around it."""

import os
import re
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from achaos.core.fields import Seconds, Settings, listed
from achaos.core.processes import split_command
from achaos.hosts.entries import TRANSPORT_KEYS, filled, in_usual_keys, is_switched_off
from achaos.worlds.mock_model.script import Script

COMMAND_SECONDS = 120.0
VARIABLE = re.compile(r"\$\{(\w+)\}")
_BEFORE_A_SCRIPT = re.compile(r"\b(?:(?:ba|da|k|z)?sh|python[\d.]*\}?|node|perl)(?: -\S+)* -[a-z]*[ce]$")

Words = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: split_command(given) if isinstance(given, str) else given)
]
Via = Literal["stdio", "http"]


_OF_A_SERVICE = ("body", "headers", "answer", "attach")


def _service_url(url: str) -> str:
    parts = urlsplit(url.strip().replace("{port}", "1"))
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL, such as http://127.0.0.1:8000/chat")
    return url.strip()


def _addresses(given: Any) -> Any:
    """A bare port is one too."""
    given = [given] if isinstance(given, int | str) else given
    return [str(each) if type(each) is int else each for each in given] if isinstance(given, list) else given


class Target(Settings):
    """A Python function, a command or a service. A scenario names none, and is given one when it is run."""

    entrypoint: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$", description="`module:function`.")
    args: dict[str, Any] = Field({}, description="The function's keyword arguments.")
    command: Words = Field(
        (), description="Its words. `{mcp_config}`, `{task}` and `{session}` are filled in."
    )
    host: Literal["claude-code", "codex", "gemini", "opencode", "none"] | None = Field(
        None, description="Which host the command is. Default: guessed from its name."
    )
    env: dict[str, str] = Field({}, description="More variables for the command.")
    task: str | None = Field(
        None, description="What the agent is asked to do. A function gets it as its argument `task`."
    )
    turns: Annotated[tuple[str, ...], BeforeValidator(listed)] = Field(
        (), description="A conversation, instead of a `task`: what the user says in each turn."
    )
    timeout: Seconds | None = Field(
        None, description="Of each turn. Default: 120 s, but none for a function."
    )
    url: Annotated[str, AfterValidator(_service_url)] | None = Field(
        None,
        description="A service to post each turn to. A `command` starts it, and `{port}` is a free port.",
    )
    body: Any = Field(None, description='Posted as JSON. Default: `{message: "{task}"}`.')
    headers: dict[str, str] = Field({}, description="Sent with it. `${NAME}` is read from the environment.")
    answer: str | None = Field(
        None,
        min_length=1,
        description="A dotted path into the reply. Default: all of it, or a stream's text.",
    )
    attach: Annotated[tuple[str, ...], BeforeValidator(_addresses)] = Field(
        (), description="The control APIs of running proxies that the service calls through."
    )
    via: Via = Field("stdio", description="How it reaches the world, and servers that do not say.")

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if self.entrypoint and self.command:
            raise ValueError("give `entrypoint` or `command`, not both")
        if self.task is not None and self.turns:
            raise ValueError("give `task` or `turns`, not both")
        if self.entrypoint and self.url:
            raise ValueError("give `entrypoint` or `url`, not both")
        if not self.url and (key := next(filter(vars(self).get, _OF_A_SERVICE), None)):
            raise ValueError(f"`{key}` belongs to a service, so give its `url` too")
        return self

    @property
    def is_given(self) -> bool:
        return bool(self.entrypoint or self.command or self.url)

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A task takes the place of a conversation, and the other way round."""
        is_asked_anew = changes.get("task") is not None or changes.get("turns")
        return self.model_copy(update={**({"task": None, "turns": ()} if is_asked_anew else {}), **changes})


class Server(Settings):
    """An entry of the usual `mcpServers`, as any host spells it. Its other keys are passed on to the agent."""

    model_config = ConfigDict(extra="allow")

    command: str | None = Field(None, description="Starts a stdio server.")
    args: tuple[str, ...] = Field(
        (),
        description="Its arguments. `${NAME}` is read from the environment, except inside a script (`sh -c`).",
    )
    env: dict[str, str] = Field({}, description="Its variables. `${NAME}` is read from the environment.")
    cwd: str | None = Field(None, description="Its working directory.")
    url: str | None = Field(None, description="An HTTP server's endpoint. `${NAME}` is read there too.")
    headers: dict[str, str] = Field({}, description="Sent to it. `${NAME}` is read from the environment.")
    type: str | None = Field(None, description="As in a client's config. `sse` is the old transport.")
    via: Via | None = Field(None, description="`http` gives the agent a URL. Default: the target's `via`.")
    env_file: str | None = Field(None, alias="envFile", description="A file of more variables for it.")

    @model_validator(mode="before")
    @classmethod
    def _in_usual_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        entry, ours = in_usual_keys(given), [field.alias or name for name, field in cls.model_fields.items()]
        for key in entry.keys() - {*ours, *cls.model_fields}:
            close = get_close_matches(str(key), ours, 1, 0.8) or [
                k for k in ours if sorted(k) == sorted(str(key))
            ]
            if close:
                raise ValueError(f"unknown key {key!r}. Did you mean {close[0]!r}?")
        return entry

    @property
    def other_keys(self) -> dict[str, Any]:
        """They are for the host, as the tools that it hides are."""
        return {key: value for key, value in (self.model_extra or {}).items() if key not in TRANSPORT_KEYS}

    @property
    def is_switched_off(self) -> bool:
        return is_switched_off(self.other_keys)

    def filled(self, known: Mapping[str, str] = os.environ) -> Self:
        env = expanded(self.env, known)
        known = {**known, **env}
        texts = {
            key: filled(text, known)
            for key in ("command", "cwd", "url", "env_file")
            if (text := getattr(self, key))
        }
        changes = {key: os.path.expanduser(text) for key, text in texts.items()}
        words = (self.command or "", *self.args)
        args = tuple(
            word  # in a script, `${NAME}` is the script's own syntax
            if _BEFORE_A_SCRIPT.search(" ".join(words[:place])) and not VARIABLE.fullmatch(word)
            else filled(word, known)
            for place, word in enumerate(self.args, 1)
        )
        return self.model_copy(
            update={**changes, "args": args, "env": env, "headers": expanded(self.headers, known)}
        )

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


class Model(Settings):
    script: Annotated[
        Any, Field(description="A model script: its path, a bundled name, or the script itself.")
    ] = None
    upstream: str | None = Field(None, description="A provider's base URL.")

    @model_validator(mode="before")
    @classmethod
    def _with_script_parsed(cls, given: Any) -> Any:
        if isinstance(given, dict) and not isinstance(given.get("script"), str | Path | Script | None):
            return {**given, "script": Script.model_validate(given["script"])}
        return given

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if (self.script is None) == (self.upstream is None):
            raise ValueError("give either `script` or `upstream`")
        return self


def expanded(values: Mapping[str, str], known: Mapping[str, str] = os.environ) -> dict[str, str]:
    """`${NAME}` is taken from the environment, so that a file need hold no secret."""
    return {key: filled(value, known) for key, value in values.items()}


def resolved(word: str, beside: Path | None) -> str:
    """A file that is not in the working directory may be beside the experiment."""
    if word == "{python}":
        return sys.executable
    if beside is None or os.path.exists(word) or not os.path.isfile(beside / word):
        return word
    is_a_bare_command = not (Path(word).suffix or os.sep in word)
    return word if is_a_bare_command else str(beside / word)
