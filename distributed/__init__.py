"""Launches the training loop on Ray Train, and connects it to MLflow."""
