"""What holds for every page. A page's own examples are run beside the tests of its feature."""

import re
import shlex

import pytest

from achaos.cli.reference import commands
from tests.support.cli import achaos
from tests.support.pages import write_files
from tests.support.paths import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
COMMANDS = dict(commands())


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def problem_with(line):
    words = shlex.split(line, comments=True)[1:]
    name = next((" ".join(words[:n]) for n in (2, 1) if " ".join(words[:n]) in COMMANDS), None)
    if name is None:
        return None if words[0].startswith("-") else "no such command"
    known = {"--plugin", "--help", *(flag for each in COMMANDS[name].params for flag in each.opts)}
    ends = next(
        (index for index, word in enumerate(words) if word in ("--", "--agent", "|", "&&", "||")), None
    )
    unknown = {word.partition("=")[0] for word in words[:ends] if word.startswith("--")} - known
    return f"no option {unknown}" if unknown else None


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_in(target), link


@each_page
def test_the_commands_and_options_shown_exist(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    lines = re.findall(r"^achaos .*", "".join(blocks).replace("\\\n", " "), re.M)
    assert {line: problem for line in lines if (problem := problem_with(line))} == {}


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_fits_the_command(name):
    examples = re.findall(
        r"(?:^ +|Example: )(?:\w+=\S+ )?(achaos .*)", COMMANDS[name].help.replace("\\\n", " "), re.M
    )
    assert examples
    assert not any(map(problem_with, examples))


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []


def test_the_readmes_fault_file_is_valid(tmp_path):
    write_files("../README.md", tmp_path)
    achaos("validate", tmp_path / "flaky-search.yaml", expect=0)
