"""The training loop, with its settings, step, optimiser, checkpoints and validation."""
