"""The networks of the `spatial` recipe, whose latents are grids."""
