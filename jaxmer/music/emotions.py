"""The names of the emotions, and of the quadrants of Russell's (1980) circumplex."""

import math
from collections.abc import Mapping

EMOTIONS = ("sadness", "joy", "fear", "anger", "disgust")
"""Ekman's basic emotions without surprise, in the order of a lyrics model's outputs."""

DIMENSIONS = ("valence", "arousal")

QUADRANTS = {"happy": (1, 1), "angry": (-1, 1), "sad": (-1, -1), "relaxed": (1, -1)}
"""The sign of each quadrant's valence and arousal, from Q1 to Q4."""

SIGNS = tuple(QUADRANTS.values())
"""Those signs as a `[4, 2]` table. Probabilities of the quadrants times it are `DIMENSIONS`."""

LOG_ODDS_SCALE = 4.0
"""The shipped models' valence and arousal are `tanh(log_odds / this)`, of a positive sign.

With 2, that would be `2p - 1`, which leaves a quarter of all songs crowded near -1 and 1.
"""

NEUTRAL_RADIUS = 0.05
"""A valence and an arousal that lie nearer than this to (0, 0) have the mood "neutral"."""


def mood_at(valence: float, arousal: float) -> str:
    """The quadrant of a point on the scale from -1 to 1, or "neutral" near the centre."""
    if math.hypot(valence, arousal) < NEUTRAL_RADIUS:
        return "neutral"
    return list(QUADRANTS)[SIGNS.index((1 if valence > 0 else -1, 1 if arousal > 0 else -1))]


TAG_THRESHOLD = 0.5
"""A song has each mood tag that is at least this likely."""


def leading_tags(tags: Mapping[str, float] | None) -> list[str]:
    """The tags that a song has, or its three likeliest if those are more, the likeliest first."""
    ranked = sorted((tags or {}).items(), key=lambda pair: -pair[1])
    return [name for at, (name, share) in enumerate(ranked) if at < 3 or share >= TAG_THRESHOLD]
