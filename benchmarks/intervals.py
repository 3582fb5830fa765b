"""A ratio with its confidence interval, as a table's cell."""

import numpy as np

from jaxmer.metrics import scores
from jaxmer.reports.tables import percent


def with_interval(rows: np.ndarray) -> str:
    """The sum of the first column over that of the second, with a bootstrap over rows."""
    draws = rows[np.random.default_rng(0).integers(len(rows), size=(2_000, len(rows)))].sum(1)
    low, high = map(percent, scores.interval(draws[:, 0] / draws[:, 1]))
    return f"{percent(rows[:, 0].sum() / rows[:, 1].sum())} [{low}, {high}]"
