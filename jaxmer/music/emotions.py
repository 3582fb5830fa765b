"""The names of the emotions, and of the quadrants of Russell's (1980) circumplex."""

EMOTIONS = ("sadness", "joy", "fear", "anger", "disgust")
"""Ekman's basic emotions without surprise, in the order of a lyrics model's outputs."""

DIMENSIONS = ("valence", "arousal")

QUADRANTS = {"happy": (1, 1), "angry": (-1, 1), "sad": (-1, -1), "relaxed": (1, -1)}
"""The sign of each quadrant's valence and arousal, from Q1 to Q4."""

SIGNS = tuple(QUADRANTS.values())
"""Those signs as a `[4, 2]` table. Probabilities of the quadrants times it are `DIMENSIONS`."""
