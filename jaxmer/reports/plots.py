"""The report's pictures, each returned as a data URI, so that a page is one file."""

import base64
import functools
import io
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from jaxmer.metrics import scores
from jaxmer.metrics.predictions import Predictions
from jaxmer.music import keys
from jaxmer.music.chords import Chord

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
MAX_CLASSES = 12  # More would not be legible in a confusion matrix.
_MOST_POINTS = 1_500
_PERCENTILES = (0.9, 0.65, 0.35, 0.1)
_P = ParamSpec("_P")
_GREY = "#6b7280"
_QUALITIES = {"maj": "major", "min": "minor", "7": "dominant seventh"}
_STYLE = {
    "font.size": 9.5,
    "figure.labelsize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxmer",
    "text.parse_math": False,  # A label with a dollar sign is text.
}


def _picture(draw: Callable[_P, Figure]) -> Callable[_P, str]:
    """Makes a function that draws a figure do so in the reports' style, and return its data URI."""

    @functools.wraps(draw)
    def data_uri(*args: _P.args, **kwargs: _P.kwargs) -> str:
        out = io.BytesIO()
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            draw(*args, **kwargs).savefig(out, format="svg", metadata={"Date": None})
        return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()

    return data_uri


def _grid(rows: int, columns: int, size: tuple[float, float], **shared: Any) -> tuple[Figure, Any]:
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def _panels(count: int, columns: int, height: float, margin: float = 0) -> tuple[Figure, Any]:
    """`count` panels, which wrap after `columns`, in rows of some height."""
    rows = math.ceil(count / columns)
    figure, grid = _grid(rows, min(count, columns), (9, margin + height * rows))
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, grid.flat[:count]


@_picture
def intervals(results: Mapping[str, Mapping[str, Any]], panels: Mapping[str, str]) -> Figure:
    """Each model's scores with their intervals. `panels` maps each score to its title."""
    rows = range(len(results))
    figure, grid = _grid(1, len(panels), (9, 0.9 + 0.3 * len(results)), sharey=True)
    for axes, (score, title) in zip(grid[0], panels.items(), strict=True):
        values = [100 * result[score] for result in results.values()]
        low, high = 100 * np.array([result[f"{score}_ci95"] for result in results.values()]).T
        axes.hlines(rows, low, high, color=COLOURS[0], alpha=0.45, linewidth=4)
        axes.plot(values, rows, "o", color=COLOURS[0])
        axes.axvline(values[0], color=_GREY, linestyle=":")
        axes.set(xlabel=title, ylim=(len(results) - 0.5, -0.5))
        axes.set_yticks(rows, list(results))
    return figure


@_picture
def confusions(matrices: Mapping[str, Sequence[Sequence[int]]], classes: Sequence[str]) -> Figure:
    """Counts, shaded by their share of the true class."""
    figure, panels = _panels(len(matrices), 3, 2.1 + 0.15 * len(classes))
    ticks = np.arange(len(classes)) + 0.5
    for axes, (name, matrix) in zip(panels, matrices.items(), strict=True):
        shade = matrix / np.maximum(np.sum(matrix, 1, keepdims=True), 1)
        axes.pcolormesh(shade, cmap="Blues", vmin=0, vmax=1)
        for (y, x), count in np.ndenumerate(matrix):
            colour = "white" if shade[y, x] > 0.6 else "black"
            axes.text(ticks[x], ticks[y], str(count), ha="center", va="center", color=colour)
        axes.set_xticks(ticks, classes, rotation=30 if len(classes) > 3 else 0)
        axes.set_yticks(ticks, classes)
        axes.set(title=name, ylim=(len(classes), 0))
        axes.tick_params(length=0, labelleft=axes.get_subplotspec().is_first_col())
        axes.spines[:].set_visible(False)
    figure.supxlabel("Predicted")
    figure.supylabel("True")
    return figure


@_picture
def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Figure:
    """A panel for each stage, with each of its losses, and the step whose weights were kept."""
    figure, panels = _panels(len(histories), 4, 2.0, margin=0.6)
    for axes, (stage, history) in zip(panels, histories.items(), strict=True):
        losses = [key.removeprefix("train/") for key in history[0] if key.startswith("train/")]
        steps, late = [entry["step"] for entry in history], []
        for loss, colour in zip(losses, itertools.cycle(COLOURS)):
            for part, style in (("train", "--"), ("validation", ".-"), ("held_out", "-")):
                if f"{part}/{loss}" in history[0]:
                    values = [entry.get(f"{part}/{loss}", np.nan) for entry in history]
                    label = loss.upper() if part == "train" else None
                    axes.plot(steps, values, style, color=colour, linewidth=1.3, label=label)
                    late += values[len(values) // 5 :]
        if "best_step" in history[-1]:
            axes.axvline(history[-1]["best_step"], color=_GREY, linestyle=":")
        elif late:  # A skip-gram's first loss is several times its last, and would dwarf it.
            margin = 0.25 * np.ptp(late) + 0.01
            axes.set_ylim(min(late) - margin, max(late) + 2 * margin)
            axes.legend(fontsize=8, loc="upper right")
        axes.set_title(stage)
        axes.locator_params(nbins=4)
    figure.supxlabel("Step")
    return figure


@_picture
def spectrograms(rows: Sequence[Mapping[str, np.ndarray]], rate: int, seconds: int = 10) -> Figure:
    """A row of named sounds for each entry, all on the scale of the row's loudest."""
    transform = scipy.signal.ShortTimeFFT.from_window("hann", rate, 512, 256)
    figure, grid = _grid(len(rows), len(rows[0]), (9, 0.4 + 2.0 * len(rows)), sharey=True)
    for panels, sounds in zip(grid, rows, strict=True):
        cut = (np.pad(sound[: seconds * rate].mean(1), (0, 512)) for sound in sounds.values())
        levels = [10 * np.log10(transform.spectrogram(sound) + 1e-12) for sound in cut]
        top = max(level.max() for level in levels)
        for axes, name, level in zip(panels, sounds, levels, strict=True):
            extent = (0, level.shape[1] * transform.delta_t, 0, rate / 2_000)
            image = axes.imshow(level - top, "magma", clim=(-70, 0), origin="lower", extent=extent)
            axes.set(title=name, aspect="auto")
        panels[0].set_ylabel("kHz")
    figure.supxlabel("Seconds")
    figure.colorbar(image, ax=grid, label="dB", aspect=20 * len(rows), pad=0.02)
    return figure


@_picture
def chord_map(vectors: Mapping[Chord, np.ndarray], title: str) -> Figure:
    """t-SNE by cosine distance of two or more chords, none diminished. Colour gives the type."""
    tsne = TSNE(
        perplexity=min(8.0, max(1.0, (len(vectors) - 1) / 3)),
        metric="cosine",
        method="exact",
        init="random",
        learning_rate=20.0,
        random_state=0,
    )
    points = tsne.fit_transform(np.array(list(vectors.values()), np.float64))
    figure, ((axes,),) = _grid(1, 1, (4.6, 4.6))
    colours = dict(zip(_QUALITIES, COLOURS, strict=False))
    for quality, name in _QUALITIES.items():
        axes.plot([], [], "o", color=colours[quality], label=name)
    for chord, point in zip(vectors, points, strict=True):
        colour, inside = colours[chord.quality], chord in keys.SCALE_CHORDS
        axes.plot(*point, "o", color=colour, markerfacecolor=colour if inside else "white")
        font = {"size": 8.5, "color": colour, "weight": "bold" if inside else "normal"}
        axes.annotate(chord.symbol, point, (0, 5), textcoords="offset points", ha="center", **font)
    axes.set(title=title, xticks=[], yticks=[])
    axes.margins(0.08)
    axes.spines[:].set(visible=True, color="#d1d5db")
    figure.legend(loc="outside lower center", ncols=3, handletextpad=0.1)
    return figure


@_picture
def scatter(found: Predictions) -> Figure:
    """For each value, the predictions against the ratings. Of very many, an even sample."""
    rows = np.unique(np.linspace(0, len(found.ids) - 1, _MOST_POINTS).astype(int))
    names = found.target.names
    figure, grid = _grid(1, len(names), (4.2 * len(names), 4))
    for at, axes in enumerate(grid[0]):
        rated, predicted = found.labels[rows, at], found.outputs[rows, at]
        ends = np.nanmin([*rated, *predicted]), np.nanmax([*rated, *predicted])
        axes.plot(ends, ends, ":", color="grey")
        axes.plot(rated, predicted, ".", color=COLOURS[0], alpha=0.4, markeredgewidth=0)
        axes.set(xlabel=f"Rated {names[at]}", ylabel=f"Predicted {names[at]}", aspect="equal")
    return figure


@_picture
def curves(found: Predictions, frame_seconds: float) -> Figure:
    """The ratings and predictions over time of four clips, from high correlation to low."""
    ranked = np.unique(found.ids)[np.argsort(scores.pearson(scores.by_example(found)).sum(1))]
    clips = dict.fromkeys(ranked[round(share * (len(ranked) - 1))] for share in _PERCENTILES)
    names = found.target.names
    size = 9, 0.4 + 2 * len(names)
    figure, grid = _grid(len(names), len(clips), size, sharex="col", sharey="row")
    for column, name in zip(grid.T, clips, strict=True):
        clip = found.select(found.ids == name)
        times = np.arange(len(clip.ids)) * frame_seconds
        for axes, rated, predicted in zip(column, clip.labels.T, clip.outputs.T, strict=True):
            axes.plot(times, rated, color="black", label="Rated")
            axes.plot(times, predicted, color=COLOURS[0], label="Predicted")
        column[0].set_title(str(name)[-24:])
        column[-1].set_xlabel("Seconds")
    for axes, name in zip(grid[:, 0], names, strict=True):
        axes.set_ylabel(name.capitalize())
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
