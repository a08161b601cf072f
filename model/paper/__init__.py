"""The `paper` family: the networks as published, whose latents are vectors."""
