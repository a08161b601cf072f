"""Writers of drawings: SVG, PNG, GIF, ndjson and .npz."""
