"""The judges and the report. Drawing and training never import this."""
