"""Searches α, λ and γ with Ray Tune. Each trial is a Ray Train run."""
