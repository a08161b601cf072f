"""The `freehand` family: a map of the lines worth drawing, at 512 px, and a pen with no grid that draws them."""
