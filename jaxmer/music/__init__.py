"""Chords, keys and songs."""
