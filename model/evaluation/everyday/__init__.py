"""Benchmarks on everyday photos, whose sketches by people are pictures and not strokes."""
