"""Sketches and photos: types, file formats, edges, packing and streaming."""
