"""One reader for each format in which people keep sketches."""
