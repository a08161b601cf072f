"""Utilities independent of drawing: errors, storage, retries, threads, processes and versioned JSON."""
