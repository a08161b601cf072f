"""Generated data: photos painted from sketches, and the demo's furniture."""
