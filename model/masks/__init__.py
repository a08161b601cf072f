"""Masks for photos of cluttered scenes, found by a pretrained network."""

AUTO_MASK = "auto"
