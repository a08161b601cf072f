"""From an image file to a centred object on a flat background, and its edges."""

AUTO_MASK, NO_MASK = "auto", "none"  # given in place of a mask's path
