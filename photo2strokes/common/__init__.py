"""Plumbing that knows nothing of drawings: errors, storage, retries, threads, processes and versioned JSON."""
