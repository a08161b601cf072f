"""From an image file to a centred object on a flat background, and its edges."""
