"""Pictures of predicted ratings, as data URIs."""

import numpy as np

from jaxmer.metrics.predictions import Predictions
from jaxmer.reports import plots

_MOST_POINTS = 1_500
_PERCENTILES = (0.9, 0.65, 0.35, 0.1)


def scatter(found: Predictions) -> str:
    """For each value, the predictions against the ratings. Of very many, an even sample."""
    rows = np.unique(np.linspace(0, len(found.ids) - 1, _MOST_POINTS).astype(int))
    names = found.target.names
    with plots.new_figure(4.2 * len(names), 4) as figure:
        for at, axes in enumerate(figure.subplots(1, len(names), squeeze=False)[0]):
            rated, predicted = found.labels[rows, at], found.outputs[rows, at]
            ends = np.nanmin([*rated, *predicted]), np.nanmax([*rated, *predicted])
            axes.plot(ends, ends, ":", color="grey")
            axes.plot(rated, predicted, ".", color=plots.COLOURS[0], alpha=0.4, markeredgewidth=0)
            axes.set(xlabel=f"Rated {names[at]}", ylabel=f"Predicted {names[at]}", aspect="equal")
        return plots.data_uri(figure)


def curves(found: Predictions, frame_seconds: float) -> str:
    """The ratings and predictions over time of four clips, from well to badly followed."""
    starts = np.flatnonzero(np.append(True, found.ids[1:] != found.ids[:-1]))
    clips = sorted(
        np.split(np.arange(len(found.ids)), starts[1:]), key=lambda r: _agreement(found, r)
    )
    chosen = dict.fromkeys(round(share * (len(clips) - 1)) for share in _PERCENTILES)
    names = found.target.names
    with plots.new_figure(9, 0.4 + 2 * len(names)) as figure:
        grid = figure.subplots(len(names), len(chosen), sharex="col", sharey="row", squeeze=False)
        for column, rows in zip(grid.T, (clips[number] for number in chosen), strict=True):
            times = np.arange(len(rows)) * frame_seconds
            for at, axes in enumerate(column):
                axes.plot(times, found.labels[rows, at], color="black", label="Rated")
                axes.plot(times, found.outputs[rows, at], color=plots.COLOURS[0], label="Predicted")
            column[0].set_title(str(found.ids[rows[0]])[-24:])
            column[-1].set_xlabel("Seconds")
        for axes, name in zip(grid[:, 0], names, strict=True):
            axes.set_ylabel(name.capitalize())
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        return plots.data_uri(figure)


def _agreement(found: Predictions, rows: np.ndarray) -> float:
    """One clip's correlation of ratings and predictions, summed over the values."""
    rated, predicted = (
        np.ma.masked_where(np.isnan(found.labels[rows]), x[rows]).anom(0)
        for x in (found.labels, found.outputs)
    )
    norms = np.ma.sqrt((rated**2).sum(0) * (predicted**2).sum(0)) + 1e-12
    return float(((rated * predicted).sum(0) / norms).filled(0).sum())
