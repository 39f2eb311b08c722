"""Stand-ins for an agent's surroundings: servers whose commits are the ground truth, and a scripted model."""
