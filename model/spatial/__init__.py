"""The `spatial` family, whose latents are grids."""
