"""What an experiment says of itself is masked, as its traffic is."""

import json

from tests.support.cli import achaos

KEY = "sk-" + "a1B2c3D4e5" * 4
AGENT = """
import achaos

def go(api_key):
    achaos.tool("look")(lambda: "seen")()
    return f"signed in with {api_key}"
"""


def test_no_stored_file_holds_a_secret_from_the_experiments_own_file(tmp_path):
    said = {"hypothesis": f"{KEY} is enough", "probes": ["no_unhandled_error"]}
    said["target"] = {"entrypoint": "agent:go", "args": {"api_key": "plain-7c1f09e2"}}
    metadata = {"name": "for CASE-1234", "tags": ["CASE-1234"]}
    steps = [{"name": "one", "faults": ["empty"]}, {"name": "go", "gate": "Is CASE-1234 closed?"}]
    for kind, spec in (("Experiment", {"faults": ["empty"]}), ("Workflow", {"steps": steps})):
        file = {"kind": kind, "metadata": metadata, "spec": said | spec}
        (tmp_path / f"{kind}.json").write_text(json.dumps(file))
    (tmp_path / "agent.py").write_text(AGENT)
    options = ["--redact-pattern", r"CASE-\d+", "--run", "out/runs", "--report", "out/r.json", "--traces"]
    done = achaos("run", "Experiment.json", "Workflow.json", *options, cwd=tmp_path, expect=3)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    everything = done.stdout + stored.decode("latin-1")
    assert "signed in with [REDACTED]" in everything
    assert [each for each in (KEY, "plain-7c1f09e2", "CASE-1234") if each in everything] == []
