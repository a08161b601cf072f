"""The pen: what it sees, its network, how it learns from sketches, and how it is run."""
