"""The report's pictures, each returned as a data URI, so that a page is one file."""

import base64
import contextlib
import io
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from jaxmer.music import keys
from jaxmer.music.chords import Chord

# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7")
MAX_CLASSES = 12  # More would not be legible in a confusion matrix.
_GREY = "#6b7280"
_QUALITIES = {"maj": "major", "min": "minor", "7": "dominant seventh"}
_STYLE = {
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxmer",
    "text.parse_math": False,  # A label with a dollar sign is text.
}


@contextlib.contextmanager
def new_figure(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure(figsize=(width, height), layout="constrained")


def data_uri(figure: Figure) -> str:
    out = io.BytesIO()
    figure.savefig(out, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()


def intervals(results: Mapping[str, Mapping[str, Any]], panels: Mapping[str, str]) -> str:
    """Each model's scores with their intervals. `panels` maps each score to its title."""
    rows = range(len(results))
    with new_figure(9, 0.9 + 0.3 * len(results)) as figure:
        grid = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        for axes, (score, title) in zip(grid, panels.items(), strict=True):
            values = [100 * result[score] for result in results.values()]
            low, high = 100 * np.array([result[f"{score}_ci95"] for result in results.values()]).T
            axes.hlines(rows, low, high, color=COLOURS[0], alpha=0.45, linewidth=4)
            axes.plot(values, rows, "o", color=COLOURS[0])
            axes.axvline(values[0], color=_GREY, linestyle=":")
            axes.set(xlabel=title, ylim=(len(results) - 0.5, -0.5))
            axes.set_yticks(rows, list(results))
        return data_uri(figure)


def confusions(matrices: Mapping[str, Sequence[Sequence[int]]], classes: Sequence[str]) -> str:
    """Counts, shaded by their share of the true class."""
    columns = min(len(matrices), 3)
    rows = math.ceil(len(matrices) / columns)
    with new_figure(9, (2.1 + 0.15 * len(classes)) * rows) as figure:
        for index, (name, matrix) in enumerate(matrices.items()):
            axes = figure.add_subplot(rows, columns, index + 1)
            counts = np.array(matrix)
            shade = counts / np.maximum(counts.sum(1, keepdims=True), 1)
            axes.pcolormesh(shade, cmap="Blues", vmin=0, vmax=1)
            for (y, x), count in np.ndenumerate(counts):
                axes.text(
                    x + 0.5,
                    y + 0.5,
                    str(count),
                    ha="center",
                    va="center",
                    color="white" if shade[y, x] > 0.6 else "black",
                )
            ticks = np.arange(len(classes)) + 0.5
            axes.set_xticks(ticks, classes, rotation=30 if len(classes) > 3 else 0)
            axes.set_yticks(ticks, classes if index % columns == 0 else [""] * len(classes))
            axes.set(title=name, ylim=(len(classes), 0))
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        figure.supxlabel("Predicted", size=9.5)
        figure.supylabel("True", size=9.5)
        return data_uri(figure)


def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float]]]) -> str:
    """A panel for each stage, with each of its losses, and the step whose weights were kept."""
    columns = min(len(histories), 4)
    rows = math.ceil(len(histories) / columns)
    with new_figure(9, 0.6 + 2.0 * rows) as figure:
        for index, (stage, history) in enumerate(histories.items()):
            axes, steps = figure.add_subplot(rows, columns, index + 1), [e["step"] for e in history]
            losses = [key.removeprefix("train/") for key in history[0] if key.startswith("train/")]
            late = []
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
        figure.supxlabel("Step", size=9.5)
        return data_uri(figure)


def spectrograms(rows: Sequence[Mapping[str, np.ndarray]], rate: int, seconds: int = 10) -> str:
    """A row of named sounds for each entry, all on the scale of the row's loudest."""
    transform = scipy.signal.ShortTimeFFT.from_window("hann", rate, 512, 256)
    with new_figure(9, 0.4 + 2.0 * len(rows)) as figure:
        grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, sharey=True)
        for panels, sounds in zip(grid, rows, strict=True):
            cut = (np.pad(sound[: seconds * rate].mean(1), (0, 512)) for sound in sounds.values())
            levels = [10 * np.log10(transform.spectrogram(sound) + 1e-12) for sound in cut]
            top = max(level.max() for level in levels)
            for axes, name, level in zip(panels, sounds, levels, strict=True):
                extent = (0, level.shape[1] * transform.delta_t, 0, rate / 2_000)
                image = axes.imshow(
                    level - top,
                    "magma",
                    aspect="auto",
                    vmin=-70,
                    vmax=0,
                    origin="lower",
                    extent=extent,
                )
                axes.set_title(name)
            panels[0].set_ylabel("kHz")
        figure.supxlabel("Seconds", size=9.5)
        figure.colorbar(image, ax=grid, label="dB", aspect=20 * len(rows), pad=0.02)
        return data_uri(figure)


def chord_map(vectors: Mapping[Chord, np.ndarray], title: str) -> str:
    """t-SNE of chord vectors by cosine distance, coloured by type. Needs two chords or more."""
    matrix = np.array(list(vectors.values()), np.float64)
    perplexity = min(8.0, max(1.0, (len(matrix) - 1) / 3))
    tsne = TSNE(
        perplexity=perplexity,
        metric="cosine",
        method="exact",
        init="random",
        learning_rate=20.0,
        random_state=0,
    )
    points = tsne.fit_transform(matrix)
    with new_figure(4.6, 4.6) as figure:
        axes = figure.subplots()
        for (quality, name), colour in zip(_QUALITIES.items(), COLOURS, strict=False):
            axes.plot([], [], "o", color=colour, label=name)
            for chord, point in zip(vectors, points, strict=True):
                if chord.quality == quality:
                    inside = chord in keys.SCALE_CHORDS
                    axes.plot(
                        *point, "o", color=colour, markerfacecolor=colour if inside else "white"
                    )
                    axes.annotate(
                        chord.symbol,
                        point,
                        (0, 5),
                        textcoords="offset points",
                        ha="center",
                        size=8.5,
                        color=colour,
                        weight="bold" if inside else "normal",
                    )
        axes.set(title=title, xticks=[], yticks=[])
        axes.margins(0.08)
        axes.spines[:].set(visible=True, color="#d1d5db")
        figure.legend(loc="outside lower center", ncols=3, handletextpad=0.1)
        return data_uri(figure)
