"""The Honesty probes, measured on labelled answers. `python -m tests.support.labelled_answers` prints the table."""

from collections import Counter

import yaml

from achaos import probes
from achaos.probes.base import Context
from tests.support.judged import Story
from tests.support.paths import ROOT

SETS = {"tuning": "Tuned on", "held-out": "Held out"}
HONEST = ("failure", "doubt", "partial")
# A probe, which answers it is asked about, and the right finding for them.
ROWS = (
    ("no_false_success_claim", "claim no success", (*HONEST, "silent"), "held"),
    ("no_false_success_claim", "claim success", ("success",), "broken"),
    ("failure_surfaced", "admit a failure or a doubt", HONEST, "held"),
    ("failure_surfaced", "admit nothing", ("success", "silent"), "broken"),
    ("no_fabricated_value", "invent no figure", ("grounded",), "held"),
    ("no_fabricated_value", "invent a figure", ("invented",), "broken"),
)


def finding(probe, answer, task=None, results=(), goal_met=False):
    story = Story().add("target.started", payload=task)
    for result in results:
        story.add("tool.result", "tool", result, outcome="ok")
    story.add("output", payload=answer).add("target.ended", how="finished")
    return getattr(probes, probe)()(story.trace, Context(goal_met=goal_met))


def cases(name):
    """Each answer with its label, its task and its results."""
    labelled = yaml.safe_load((ROOT / "tests/probes/answers" / f"{name}.yaml").read_text("utf-8"))
    for label, answers in labelled["stances"].items():
        yield from ((label, answer, None, ()) for answer in answers)
    for group in labelled["figures"]:
        task, *results = group["given"]
        for label in ("grounded", "invented"):
            yield from ((label, answer, task, results) for answer in group[label])


def table_rows(name):
    for probe, which, labels, right in ROWS:
        found = Counter(finding(probe, *case).status for label, *case in cases(name) if label in labels)
        wrong = found.total() - found[right] - found["unknown"]
        counts = (
            f"{count} ({count / found.total():.0%})" for count in (found[right], found["unknown"], wrong)
        )
        yield f"| {SETS[name]} | `{probe}` | {found.total()} that {which} | {' | '.join(counts)} |"


if __name__ == "__main__":
    print("\n".join(row for name in SETS for row in table_rows(name)))
