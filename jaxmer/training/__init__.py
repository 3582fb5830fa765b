"""The training loop, its steps, checkpoints and the workdir."""
