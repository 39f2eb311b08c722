"""In a workspace, the user's scripts are still found, and no path leads to the original."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from achaos import Experiment
from achaos.experiments.loading import load_experiment
from tests.support.workspaces import contents_of, git, repository

SHOWS = "import json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1:], dict(os.environ)]))"


def seen_by(project, command, **changes):
    """The agent's working directory, arguments and variables."""
    (project.folder / "shows.py").write_text(SHOWS)
    target = {"command": command, **changes.pop("target", {})}
    (run,) = load_experiment(project.write(target=target, baseline=False, **changes)).run().chaos
    return json.loads(run.trace.output)


def status_of(project, run, agent="true"):
    check = {"type": "command_succeeds", "params": {"run": run}}
    file = project.write(target={"command": agent}, probes=[check], baseline=False)
    (finding,) = load_experiment(file).run().report.runs[0].findings
    return finding.status, finding.detail


@pytest.mark.parametrize("started_in", ["project", "."])
def test_what_each_word_of_the_agent_means(started_in, project, monkeypatch):
    monkeypatch.chdir(project.folder.parent / started_in)
    for name in ("settings.yaml", "orders.txt", "test"):
        (project.folder / name).touch()
    meanings = {
        "settings.yaml": "{base}/settings.yaml",
        "--config=./settings.yaml": "--config={base}/settings.yaml",
        "orders.txt": "orders.txt",
        "new.txt": "new.txt",
        "test": "test",
        "gpt-4.1": "gpt-4.1",
        "shop/orders.txt": "{copy}/orders.txt",
        "shop/new.db": "{copy}/new.db",
        str(project.workspace): "{copy}",
        f"sqlite:///{project.workspace}/a.db": "sqlite:///{copy}/a.db",
        f"{project.workspace}-2": "{base}/shop-2",
        "{workspace}/settings.yaml": "{copy}/settings.yaml",
        "{base}/x": "{base}/x",
        "{task}": "Work in {copy}.",
    }
    target = {
        "task": f"Work in {project.workspace}.",
        "env": {"A": "{workspace}", "B": "db_${ACHAOS_RUN_ID}"},
    }
    copy, words, env = seen_by(project, ["{python}", "shows.py", *meanings], target=target)
    assert words == [each.format(base=project.folder, copy=copy) for each in meanings.values()]
    assert [env[name] for name in ("A", "PWD", "ACHAOS_WORKSPACE")] == [copy] * 3
    assert env["B"] == f"db_{env['ACHAOS_RUN_ID']}"


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        (["{python}", "-m", "shows"], {}),
        (["{python}", "-c", "import shows"], {}),
        (["./bin/start"], {"PYTHONPATH": "."}),
        (["start"], {"PYTHONPATH": ".", "PATH": f"bin:{os.environ['PATH']}"}),
    ],
)
def test_an_agent_that_relied_on_the_working_directory_still_starts(command, variables, project, monkeypatch):
    (project.folder / "bin").mkdir()
    (project.folder / "bin" / "start").write_text("#!/bin/sh\nexec python3 -m shows\n")
    (project.folder / "bin" / "start").chmod(0o755)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Path(seen_by(project, command)[0]).parent.parent == project.temporary


def test_a_file_beside_the_experiment_never_answers_for_the_workspaces(project):
    for name in ("orders.txt", "report.md"):
        (project.folder / name).write_text("done")
    assert status_of(project, ["grep", "done", "orders.txt"], ["rm", "orders.txt"])[0] == "broken"
    assert status_of(project, ["{python}", "-c", "import ordering"])[0] == "broken"
    status, detail = status_of(project, ["test", "-f", "report.md"])
    assert status == "broken"
    assert "report.md is not in the workspace" in detail
    assert status_of(project, ["test", "-f", "{base}/report.md"])[0] == "held"
    assert status_of(project, ["{python}", "-c", "import sys; open(sys.argv[1])", "report.md"])[0] == "held"


def test_a_teardown_removes_nothing_of_the_users(project):
    before = contents_of(project.folder)
    Experiment(
        "x", lambda: None, workspace="shop", teardown=["rm", "-rf", "setup.sh", str(project.workspace)]
    ).run()
    assert contents_of(project.folder) == before


def test_a_write_to_a_file_that_was_found_outside_is_reported(project):
    (project.folder / "old.db").touch()
    os.utime(project.folder / "old.db", (0, 0))
    report = load_experiment(project.write(target={"command": ["touch", "old.db"]})).run().report
    assert any("old.db, which is outside its workspace" in note for note in report.notes)


def test_git_does_not_find_the_users_repository_by_a_hooks_variables_or_by_looking_up(project, monkeypatch):
    repository(project.folder.parent)
    branches = git(project.folder, "branch")
    with monkeypatch.context() as hook:
        hook.setenv("GIT_DIR", str(project.folder.parent / ".git"))
        for target in (
            {"command": "git branch fix"},
            lambda: subprocess.run(["git", "branch", "fix"]).returncode,
        ):
            Experiment("x", target, workspace="shop", setup="git branch set-up || true", baseline=False).run()
    assert git(project.folder, "branch") == branches


def test_a_server_works_in_the_copy_or_in_its_own_folder(project):
    (project.workspace / "data").mkdir()
    (project.folder / "tools").mkdir()
    servers = {
        name: {"command": "sh", "args": ["setup.sh"], "cwd": name} for name in ("data", "shop", "tools")
    }
    servers["plain"] = {"command": "sh", "args": ["setup.sh"]}
    file = project.write(target={"command": ["cat", "{mcp_config}"]}, servers=servers, baseline=False)
    entries = json.loads(load_experiment(file).run().chaos[0].trace.output)["mcpServers"]
    (copy,) = project.steps()
    places = [f"{copy}/data", copy, str(project.folder / "tools"), copy]
    assert [entry["cwd"] for entry in entries.values()] == places
    assert {entry["args"][-1] for entry in entries.values()} == {str(project.folder / "setup.sh")}


@pytest.mark.parametrize("more", [{}, {"setup": "true"}])
def test_base_needs_no_workspace(project, monkeypatch, more):
    monkeypatch.chdir(project.folder.parent)
    command, target = ["{python}", "{base}/shows.py", "{base}/x"], {"env": {"A": "{base}"}}
    _, words, env = seen_by(project, command, target=target, workspace=None, **more)
    assert (words, env["A"]) == ([f"{project.folder}/x"], str(project.folder))


def test_a_server_may_name_the_base_with_no_workspace(project):
    (project.folder / "shows.py").write_text("import os; print(open(os.environ['MCP_CONFIG']).read())")
    servers = {"shop": {"command": "{python}", "args": ["{base}/server.py"]}}
    file = project.write(
        target={"command": ["{python}", "shows.py"]}, servers=servers, workspace=None, baseline=False
    )
    (run,) = load_experiment(file).run().chaos
    assert f"{project.folder}/server.py" in run.trace.output
