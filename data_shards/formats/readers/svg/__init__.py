"""The SVG reader. `parse.parse_svg` is its entry point."""
