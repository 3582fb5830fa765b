"""The report's plots, as data URIs, so that a page is one file.

Each panel is a picture of its own, as wide as a phone, and the page sets them side by side.
"""

import base64
import functools
import io
import itertools
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib
import numpy as np
import scipy.signal
from matplotlib.axes import Axes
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
_INK, _GREY = "#1c2430", "#6b7280"
_IN_THE_DARK = {_INK: "#e6eaf0", _GREY: "#a0aab8", COLOURS[0]: "#56b4e9", COLOURS[2]: "#3fd0a9"}
_SVG = "data:image/svg+xml;base64,"
_WIDTH, _LINE = 3.6, 44  # Of a panel, in inches and in characters.
_QUALITIES = {"maj": "major", "min": "minor", "7": "dominant seventh"}
_STYLE = {
    "font.size": 9.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
    "savefig.transparent": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxmer",
    "text.parse_math": False,  # A label with a dollar sign is text.
}


def _pictures(draw: Callable[_P, Iterator[Figure]]) -> Callable[_P, list[str]]:
    """Makes a generator of figures draw them in the reports' style, and return their data URIs."""

    @functools.wraps(draw)
    def data_uris(*args: _P.args, **kwargs: _P.kwargs) -> list[str]:
        found = []
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            for figure in draw(*args, **kwargs):
                figure.savefig(out := io.BytesIO(), format="svg", metadata={"Date": None})
                found.append(_SVG + base64.b64encode(out.getvalue()).decode())
        return found

    return data_uris


def in_the_dark(uri: str) -> str:
    """The same picture with colours for a dark page."""
    if not uri.startswith(_SVG):
        return uri
    svg = base64.b64decode(uri.removeprefix(_SVG)).decode()
    svg = re.sub(r"(?<=: )#[0-9a-f]{6}", lambda old: _IN_THE_DARK.get(old[0], old[0]), svg)
    return _SVG + base64.b64encode(svg.encode()).decode()


def _figure(height: float, title: str) -> Figure:
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    figure.suptitle(textwrap.fill(title, _LINE), size=10, weight="bold")
    return figure


def _panel(height: float, title: str) -> tuple[Figure, Axes]:
    figure = _figure(height, title)
    return figure, figure.add_subplot()


@_pictures
def intervals(
    results: Mapping[str, Mapping[str, Any]], panels: Mapping[str, str]
) -> Iterator[Figure]:
    """Each model's scores with their intervals. `panels` maps each score to its title."""
    rows = range(len(results))
    for score, title in panels.items():
        figure, axes = _panel(0.7 + 0.4 * len(results), title)
        values = [100 * result[score] for result in results.values()]
        low, high = 100 * np.array([result[f"{score}_ci95"] for result in results.values()]).T
        axes.hlines(rows, low, high, color=COLOURS[0], alpha=0.45, linewidth=4)
        axes.plot(values, rows, "o", color=COLOURS[0])
        for row, name in enumerate(results):
            axes.axhline(row, color=_GREY, alpha=0.4, linewidth=0.6, zorder=0)
            axes.vlines(values[0], row - 0.16, row + 0.16, color=_GREY, linewidth=1.2)
            name = name if len(name) < 56 else f"{name[:30]}…{name[-24:]}"
            place = axes.get_yaxis_transform()
            axes.text(0, row - 0.25, name, size=8.5, transform=place, in_layout=False)
        axes.set(ylim=(len(results) - 0.6, -0.7), yticks=[])
        axes.spines["left"].set_visible(False)
        yield figure


@_pictures
def confusions(
    matrices: Mapping[str, Sequence[Sequence[int]]], classes: Sequence[str]
) -> Iterator[Figure]:
    """Counts, shaded by their share of the true class."""
    ticks, size = np.arange(len(classes)) + 0.5, 9.5 if len(classes) < 8 else 7
    names = [name if len(name) < 16 else f"{name[:14]}…" for name in classes]
    for name, matrix in matrices.items():
        figure, axes = _panel(2.2 + 0.15 * len(classes), name)
        shade = matrix / np.maximum(np.sum(matrix, 1, keepdims=True), 1)
        for (y, x), count in np.ndenumerate(matrix):
            axes.bar(x + 0.5, 1, 1, y, color=COLOURS[0], alpha=0.04 + 0.56 * shade[y, x])
            axes.text(x + 0.5, y + 0.5, str(count), ha="center", va="center", size=size)
        axes.set_xticks(ticks, names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(ticks, names)
        axes.set(xlabel="Predicted", ylabel="True", xlim=(0, len(ticks)), ylim=(len(ticks), 0))
        axes.tick_params(length=0, labelsize=size)
        axes.spines[:].set_visible(False)
        yield figure


@_pictures
def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> Iterator[Figure]:
    """A panel for each stage, with each of its losses, and the step whose weights were kept."""
    for stage, history in histories.items():
        figure, axes = _panel(2.3, stage)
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
        axes.set_xlabel("Step")
        axes.locator_params(nbins=4)
        yield figure


@_pictures
def spectrograms(
    rows: Sequence[Mapping[str, np.ndarray]], rate: int, seconds: int = 10
) -> Iterator[Figure]:
    """A panel for each named sound. Those of one entry are on the scale of its loudest."""
    transform = scipy.signal.ShortTimeFFT.from_window("hann", rate, 512, 256)
    for sounds in rows:
        cut = (np.pad(sound[: seconds * rate].mean(1), (0, 512)) for sound in sounds.values())
        levels = [10 * np.log10(transform.spectrogram(sound) + 1e-12) for sound in cut]
        top = max(level.max() for level in levels)
        for name, level in zip(sounds, levels, strict=True):
            figure, axes = _panel(2.4, name)
            extent = (0, level.shape[1] * transform.delta_t, 0, rate / 2_000)
            image = axes.imshow(level - top, "magma", clim=(-70, 0), origin="lower", extent=extent)
            axes.set(xlabel="Seconds", ylabel="kHz", aspect="auto")
            figure.colorbar(image, label="dB", pad=0.02)
            yield figure


@_pictures
def chord_map(vectors: Mapping[Chord, np.ndarray], title: str) -> Iterator[Figure]:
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
    figure, axes = _panel(4.0, title)
    colours = dict(zip(_QUALITIES, COLOURS, strict=False))
    for quality, name in _QUALITIES.items():
        axes.plot([], [], "o", color=colours[quality], label=name)
    for chord, point in zip(vectors, points, strict=True):
        colour, inside = colours[chord.quality], chord in keys.SCALE_CHORDS
        axes.plot(*point, "o", color=colour, markerfacecolor=colour if inside else "none")
        font: dict[str, Any] = {"size": 8.5, "color": colour, "weight": 700 if inside else 400}
        axes.annotate(chord.symbol, point, (0, 5), textcoords="offset points", ha="center", **font)
    axes.set(xticks=[], yticks=[])
    axes.margins(0.08)
    axes.spines[:].set(visible=True, alpha=0.4)
    figure.legend(loc="outside lower center", ncols=3, handletextpad=0.1, columnspacing=0.6)
    yield figure


@_pictures
def scatter(found: Predictions) -> Iterator[Figure]:
    """For each value, the predictions against the ratings. Of very many, an even sample."""
    rows = np.unique(np.linspace(0, len(found.ids) - 1, _MOST_POINTS).astype(int))
    for at, name in enumerate(found.target.names):
        figure, axes = _panel(_WIDTH, name)
        rated, predicted = found.labels[rows, at], found.outputs[rows, at]
        ends = np.nanmin([*rated, *predicted]), np.nanmax([*rated, *predicted])
        axes.plot(ends, ends, ":", color=_GREY)
        axes.plot(rated, predicted, ".", color=COLOURS[0], alpha=0.5, markeredgewidth=0)
        axes.set(xlabel="Rated", ylabel="Predicted", aspect="equal")
        yield figure


@_pictures
def curves(found: Predictions, frame_seconds: float) -> Iterator[Figure]:
    """The ratings and predictions over time of four clips, from high correlation to low."""
    ranked = np.unique(found.ids)[np.argsort(scores.pearson(scores.by_example(found)).sum(1))]
    clips = list(dict.fromkeys(ranked[round(share * (len(ranked) - 1))] for share in _PERCENTILES))
    shown, names = found.select(np.isin(found.ids, clips)), found.target.names
    values = np.vstack([shown.labels, shown.outputs])
    for name in clips:
        clip, figure = found.select(found.ids == name), _figure(1 + 1.3 * len(names), name[-40:])
        times = np.arange(len(clip.ids)) * frame_seconds
        for at, axes in enumerate(figure.subplots(len(names), sharex=True, squeeze=False).flat):
            axes.plot(times, clip.labels[:, at], color=_INK, label="Rated")
            axes.plot(times, clip.outputs[:, at], color=COLOURS[0], label="Predicted")
            axes.update_datalim([(0, end(values[:, at])) for end in (np.nanmin, np.nanmax)])
            axes.set_ylabel(names[at].capitalize())
        axes.set_xlabel("Seconds")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
        yield figure
