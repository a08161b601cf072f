"""Readers and writers of sketch files."""
