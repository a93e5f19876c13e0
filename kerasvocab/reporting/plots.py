"""The report's plots. They hold no tokens: Matplotlib lacks the fonts that a browser has."""

import base64
import io
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np

from kerasvocab.errors import require_choice
from kerasvocab.reporting.figures import Costs, Figures
from kerasvocab.util import extras

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Name = Literal["frequency", "coverage", "lengths", "max_len"]
_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c2570c", "#555555"


class Data(NamedTuple):
    figures: Figures
    frequencies: np.ndarray  # falling
    lengths: np.ndarray
    texts_of_length: np.ndarray
    at_max_len: Callable[[int], Costs]


def require_matplotlib() -> ModuleType:
    return extras.imported("matplotlib.figure", "plot", "Plotting")


def _ranks(report: Data) -> np.ndarray:
    return np.unique(np.geomspace(1, len(report.frequencies), 400).round().astype(int))


def _frequency(axes: "Axes", report: Data) -> None:
    ranks = _ranks(report)
    axes.loglog(ranks, report.frequencies[ranks - 1], color=_BLUE)
    axes.set(title="Rank against frequency", xlabel="rank", ylabel="occurrences")


def _coverage(axes: "Axes", report: Data) -> None:
    ranks, covered = _ranks(report), np.cumsum(report.frequencies) / report.figures["tokens"] * 100
    axes.semilogx(ranks + 2, covered[ranks - 1], color=_BLUE)
    for row, (percent, size) in enumerate(report.figures["coverage_sizes"].items()):
        axes.plot(size, covered[size - 3], "o", color=_ORANGE)
        axes.text(
            0.97,
            0.08 + 0.09 * row,
            f"{percent}% at size {size:,}",
            transform=axes.transAxes,
            ha="right",
            color=_ORANGE,
        )
    axes.set(
        title="Coverage against size",
        xlabel="vocabulary size",
        ylabel="% of tokens covered",
        ylim=(0, 104),
    )


def _widest(report: Data) -> int:
    return max(report.figures["lengths"]["99"], report.figures["suggested_max_len"]) * 11 // 10 + 1


def _mark_suggestion(axes: "Axes", report: Data) -> None:
    suggested = report.figures["suggested_max_len"]
    axes.axvline(suggested, color=_GREY, linestyle="--", label=f"suggested max_len, {suggested:,}")
    axes.legend(edgecolor="none", framealpha=1)


def _lengths(axes: "Axes", report: Data) -> None:
    step = -(-_widest(report) // 60)
    edges = np.arange(0, _widest(report) + step + 1, step) - 0.5
    axes.hist(report.lengths, edges.tolist(), weights=report.texts_of_length, color=_BLUE)
    axes.set(title="Lengths, up to the 99th percentile", xlabel="tokens in a text", ylabel="texts")
    _mark_suggestion(axes, report)


def _max_len(axes: "Axes", report: Data) -> None:
    choices = np.unique(np.linspace(1, _widest(report), 150).astype(int))
    rows = [report.at_max_len(int(choice)) for choice in choices]
    axes.plot(choices, [100 * row["texts_cut"] for row in rows], label="texts cut", color=_ORANGE)
    axes.plot(choices, [100 * row["padding"] for row in rows], label="padding", color=_BLUE)
    axes.set(title="What each max_len costs", xlabel="max_len", ylabel="%", ylim=(0, 104))
    _mark_suggestion(axes, report)


_DRAWINGS = {
    "frequency": _frequency,
    "coverage": _coverage,
    "lengths": _lengths,
    "max_len": _max_len,
}
NAMES = get_args(Name)


def draw(name: Name, report: Data) -> "Figure":
    require_choice("name", name, NAMES)
    figure = require_matplotlib().Figure(figsize=(5.2, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    _DRAWINGS[name](axes, report)
    return figure


def as_image(figure: "Figure") -> str:
    """An <img> element that holds the figure."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{figure.axes[0].get_title()}" src="data:image/svg+xml;base64,{data}">'
