"""Generated data: photos painted from sketches, furniture, doodles and made-up hands."""
