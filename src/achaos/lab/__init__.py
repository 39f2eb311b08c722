"""From traces to verdicts."""
