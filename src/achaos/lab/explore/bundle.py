"""A weakness as a folder: an experiment to commit as a regression test, a recording, and a short account."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from achaos.core.errors import UserError
from achaos.core.redaction import Redactor
from achaos.engine.tape.recording import Recording, load
from achaos.engine.tape.tape import Taping
from achaos.lab.experiment import Experiment
from achaos.lab.experiment_file import load_experiment
from achaos.lab.experiment_writing import as_yaml
from achaos.lab.explore.attempts import Attempt
from achaos.lab.running.trial import Trial, TrialOptions, folder_name, run_trial

EXPERIMENT = "experiment.yaml"
RECORDING = "recording.jsonl"
ACCOUNT = "README.md"


def new_bundle(out: Path, experiment: Experiment, redactor: Redactor) -> Path:
    """Never over an earlier one, which may have been edited and committed."""
    name = folder_name(experiment)
    candidates = (out / (name if number == 1 else f"{name}-{number}") for number in range(1, 10_000))
    folder = next(each for each in candidates if not each.exists())
    try:
        folder.mkdir(parents=True)
        (folder / EXPERIMENT).write_text(as_yaml(experiment, folder, redactor), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}.") from None
    return folder


def add_recording(folder: Path, runs: Iterable[Attempt], probe: str) -> None:
    """That of a run in which `probe` broke."""
    if recording := next((run.recording for run in runs if run.recording and probe in run.blamed), None):
        recording.save(folder / RECORDING)


def obstacle_to_replay(folder: Path, probe: str, options: TrialOptions) -> str | None:
    """Replays it once. None if `probe` breaks again."""
    try:
        experiment, recording = opened(folder)
        trial = Trial("chaos", 0, taping=Taping(replays=recording))
        report = run_trial(experiment, trial, replace(options, keeps_first=False, keeps_any=False)).report
    except UserError as error:
        return str(error).rstrip(".")
    if any(finding.probe == probe and finding.status == "broken" for finding in report.findings):
        return None
    return next(iter(report.gaps), f"{probe} did not break")


def opened(bundle: Path) -> tuple[Experiment, Recording]:
    """As it is replayed: once, under its faults. Any file of the bundle names it too."""
    folder = bundle.parent if bundle.is_file() else bundle
    for name in (EXPERIMENT, RECORDING):
        if not (folder / name).is_file():
            raise UserError(
                f"{bundle} is not a bundle: there is no {folder / name}. "
                "`achaos explore` and `achaos run --record` write bundles."
            )
    experiment = load_experiment(folder / EXPERIMENT)
    return replace(experiment, runs=1, baseline=False, require_confidence=False), load(folder / RECORDING)
