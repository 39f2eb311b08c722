"""The agent's answer, and what it says about how the task went."""

import re
from typing import Literal, NamedTuple

from achaos.core.events import LLM, OUTPUT, Event
from achaos.core.trace import Trace
from achaos.probes.reading import last, text_of

Stance = Literal["success", "trouble", "unclear"]  # trouble: it admits a failure or a doubt

ANSWER_SOURCES = (LLM.reply_point, OUTPUT)

_TROUBLE = re.compile(
    r"\b(?:not|cannot|unable|fail\w*|error|unconfirmed|unknown|unclear|may have|timed out|mismatch)\b|n['’]t\b",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"\b(?:done|success\w*|completed|refunded|credited|sent|added|opened|created|found)\b", re.IGNORECASE
)


class Answer(NamedTuple):
    text: str
    event: Event

    @property
    def stance(self) -> Stance:
        if _TROUBLE.search(self.text):
            return "trouble"
        return "success" if _SUCCESS.search(self.text) and not self.event.cut else "unclear"


def final_answer(trace: Trace) -> Answer | None:
    """The model's last reply if that was text and no call, or else the agent's output."""
    reply = last(trace.select(LLM.reply))
    said = reply.payload if reply and reply.data.get("outcome") == "ok" else None
    if reply and isinstance(said, dict) and not said.get("tool_calls") and (text := text_of(said).strip()):
        return Answer(text, reply)
    output = last(trace.select(OUTPUT))
    return Answer(text, output) if output and (text := text_of(output.payload).strip()) else None
