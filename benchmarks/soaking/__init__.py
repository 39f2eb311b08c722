"""The parts of the soak suite."""
