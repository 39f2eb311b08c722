"""The steps of an `achaos.Workflow`."""

from achaos.lab.workflows.result import WorkflowResult
from achaos.lab.workflows.steps import Gate, HealthCheck, Parallel, Step

__all__ = ["Gate", "HealthCheck", "Parallel", "Step", "WorkflowResult"]
