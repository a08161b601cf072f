"""What a run keeps in storage, from which it resumes: checkpoints, reports, settings and its lease."""
