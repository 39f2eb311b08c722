"""Records what model traffic shows of tools: those that are offered, each result once, and the provider's calls.

A request repeats all earlier results. With events of their own, no probe has to read it to find the new ones.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any
from weakref import WeakKeyDictionary

from achaos.core.events import TOOL_REPORTED, TOOLS_OFFERED
from achaos.core.limits import KIB
from achaos.engine.run import Run
from achaos.protocols.json_access import Json, as_object, as_objects, load
from achaos.protocols.providers import Codec, ToolResult
from achaos.protocols.providers.history import new_results
from achaos.seams.llm.outline import SHORT, Outline

_MOST_REMEMBERED = 20_000
_PURPOSE = 8  # words of a description, which tell a read from a write
_PROVIDERS_RESULT = 2 * KIB  # more would crowd the reply's calls out of its event

_recorded: WeakKeyDictionary[Run, set[int]] = WeakKeyDictionary()  # hashes of tool lists, tools and results
_latest: WeakKeyDictionary[Run, bytes] = WeakKeyDictionary()


def record_request(run: Run, codec: Codec, body: bytes, outline: Outline, labels: Mapping[str, str]) -> None:
    is_retry, _latest[run] = body == _latest.get(run), body
    if len(body) < SHORT and b"tool" not in body and b"function" not in body and b"_call_output" not in body:
        return
    recorded = _recorded.setdefault(run, set())
    if len(recorded) > _MOST_REMEMBERED:
        recorded.clear()
    _, tools, backwards = outline
    if _is_new(recorded, tools):
        offered = [
            {"name": tool.name, "parameters": _parameters(tool.schema), "purpose": _purpose(tool.description)}
            for tool in codec.offered(listed(load(tools)))
            if _is_new(recorded, tool.name)
        ]
        if offered:
            run.record(TOOLS_OFFERED, payload=offered, labels=labels)
    for result in new_results(codec, backwards, lambda each: hash(_key(each)) in recorded):
        if is_retry and result.call_id:  # with no id, an equal result may be that of another call
            continue
        recorded.add(hash(_key(result)))
        facts = {"id": result.call_id, "error": result.is_error}
        run.record(TOOL_REPORTED, result.name, result.text, facts, labels)


def other_calls(codec: Codec, reply: Json) -> dict[str, Any]:
    """What to add to the payload of a reply."""
    calls = [
        replace(call, result=call.result and call.result[:_PROVIDERS_RESULT])
        for call in codec.other_calls(reply)
    ]
    return {"other_calls": calls} if calls else {}


def listed(tools: object) -> list[Json]:
    return as_objects(tools.get("tools") if isinstance(tools, dict) else tools)


def _is_new(recorded: set[int], thing: object) -> bool:
    is_new = (key := hash(thing)) not in recorded
    recorded.add(key)
    return is_new


def _key(result: ToolResult) -> tuple[str, str]:
    return result.call_id or result.name, "" if result.call_id else result.text


def _purpose(description: str) -> str:
    """Plain words only: a secret that was cut short might escape the masking."""
    return " ".join(
        takewhile(lambda word: word.strip(".,").isalpha(), description.split(maxsplit=_PURPOSE)[:_PURPOSE])
    )


def _parameters(schema: Json) -> list[str] | None:
    return list(as_object(schema["properties"])) if "properties" in schema else None
