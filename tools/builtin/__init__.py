"""Builds what ships with the package: the drawing model, and the head that finds subjects."""
