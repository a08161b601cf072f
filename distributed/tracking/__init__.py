"""MLflow: the store, a run's record, and the model registry."""
