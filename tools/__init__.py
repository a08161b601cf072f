"""Scripts that build what the repository carries: models, pictures and stored samples."""
