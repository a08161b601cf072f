"""Networks, the objective, recipes, the training loop, checkpoints and drawing."""
