"""The Sketch type, its geometry, and its stroke-5 encoding."""
