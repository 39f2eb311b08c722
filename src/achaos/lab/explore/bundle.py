"""A weakness as a folder: an experiment to commit as a regression test, and a short account."""

from pathlib import Path

from achaos.core.errors import UserError
from achaos.core.redaction import Redactor
from achaos.lab.experiment import Experiment
from achaos.lab.experiment_writing import as_yaml
from achaos.lab.running.trial import folder_name

EXPERIMENT = "experiment.yaml"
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
