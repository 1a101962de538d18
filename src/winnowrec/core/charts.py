"""Charts for the HTML pages, drawn by matplotlib as inline SVG.

Each function returns a whole `<figure>`, which a template inserts with `{{ chart }}`. Titles and
legends are HTML, so that they wrap. Text is escaped and never read as mathematics. matplotlib is
imported when the first chart is drawn.
"""

import io
import math
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from markupsafe import Markup

from winnowrec.core.html import render

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These show on both the light and the dark page.
COLOURS = ("#2f7fb8", "#d9661f", "#2a9d6a", "#b85fa8", "#c4a000", "#54b8d6", "#d1394d", "#7f8690")
BLUE, ORANGE, GREY = 0, 1, 7
"""Values for a series' `style`."""

_DASHES = ((), (4, 2), (1, 2), (5, 2, 1, 2))
_MAX_MARKERS = 30  # a longer line marks only its highest point
_MAX_TICK_LENGTH = 22
_WIDTH, _HEIGHT, _ROW_HEIGHT = 4.5, 2.4, 0.28  # inches
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "winnowrec",  # the same chart is the same text each time
    "text.parse_math": False,
    "font.size": 10,
    "axes.axisbelow": True,
    "grid.color": "#80808040",
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
}
_STYLE_LOCK = threading.Lock()  # matplotlib's settings are shared by all threads


class Dot(NamedTuple):
    x: float
    y: float
    error: float = math.nan
    """Half the length of the error bar."""


class Line(NamedTuple):
    label: str
    style: int
    """Series with the same number look alike in every chart."""
    dots: list[Dot]


class Bars(NamedTuple):
    """One layer of a stacked chart."""

    label: str
    style: int
    values: Sequence[float]


def line_chart(
    title: str,
    axis: str,
    lines: list[Line],
    marks: Mapping[float, str] | None = None,
    form: str = ".4g",
) -> Markup:
    """Lines with error bars, or empty text if no dot has a value.

    Args:
        title: The heading.
        axis: The name of the x axis.
        lines: The series.
        marks: Labels for the x axis, by position. Without them, x is a count.
        form: The format of the y axis, such as ".0%".
    """
    lines = [ln._replace(dots=[d for d in ln.dots if math.isfinite(d.y)]) for ln in lines]
    lines = [line for line in lines if line.dots]
    if not lines:
        return Markup()
    with _drawing(_HEIGHT) as drawing:
        axes = drawing.axes
        for line in lines:
            x, y, error = np.array(line.dots, float).T
            colour, marked = _colour(line.style), [int(y.argmax())]
            axes.plot(
                x,
                y,
                color=colour,
                linestyle=(0, _dashes(line.style)),
                marker="o",
                markersize=3.5,
                markevery=marked if len(x) > _MAX_MARKERS else None,
            )
            axes.vlines(x, y - error, y + error, color=colour, linewidth=1)
        if marks:
            axes.set_xticks(list(marks), _ticks(marks.values()))
        else:
            axes.locator_params("x", integer=True)
        axes.set_xlabel(axis)
        _value_axis(axes, "y", form)
    return _figure(title, drawing, lines)


def interval_chart(
    title: str, axis: str, rows: Sequence[tuple[str, int, float, float, float]], form: str = ".4g"
) -> Markup:
    """Horizontal bars with intervals. A row is (label, style, value, low, high)."""
    labels, styles, values, lows, highs = zip(*rows, strict=True)
    with _drawing(_rows_height(len(rows))) as drawing:
        axes, places = drawing.axes, range(len(rows))
        axes.barh(places, values, 0.65, color=[*map(_colour, styles)], alpha=0.55)
        axes.hlines(places, lows, highs, color=[*map(_colour, styles)], linewidth=2)
        _label_rows(axes, labels, axis, form)
    return _figure(title, drawing)


def bar_chart(
    title: str, axis: str, labels: Sequence[str], layers: Sequence[Bars], form: str = ",.6g"
) -> Markup:
    """A horizontal bar for each label, in which the layers are stacked."""
    with _drawing(_rows_height(len(labels))) as drawing:
        start = np.zeros(len(labels))
        for layer in layers:
            drawing.axes.barh(
                range(len(labels)), layer.values, 0.65, start, color=_colour(layer.style)
            )
            start = start + layer.values
        _label_rows(drawing.axes, labels, axis, form)
    return _figure(title, drawing, layers)


def histogram(
    title: str,
    axis: str,
    edges: Sequence[float],
    layers: Sequence[Bars],
    marks: Mapping[float, str] | None = None,
) -> Markup:
    """Stacked counts. Each layer has one value for each pair of neighbouring `edges`."""
    with _drawing(_HEIGHT) as drawing:
        axes, start = drawing.axes, np.zeros(len(edges) - 1)
        for layer in layers:
            end = start + layer.values
            axes.stairs(end, edges, baseline=start, fill=True, color=_colour(layer.style))
            start = end
        if marks:
            axes.set_xticks(list(marks), _ticks(marks.values()))
        axes.set_xlabel(axis)
        _value_axis(axes, "y", ",.0f")
        axes.locator_params("y", integer=True)
    return _figure(title, drawing, layers)


def box_chart(title: str, boxes: Mapping[str, Sequence[float]]) -> Markup:
    """A horizontal box for each label, from its 5th, 25th, 50th, 75th and 95th percentiles."""
    with _drawing(_rows_height(len(boxes))) as drawing:
        for row, (low, first, median, third, high) in enumerate(boxes.values()):
            axes, colour = drawing.axes, _colour(row)
            axes.hlines([row, row], [low, third], [first, high], color=colour)
            axes.barh(row, third - first, 0.65, first, color=colour, alpha=0.3)
            axes.vlines(median, row - 0.325, row + 0.325, color=colour)
        drawing.axes.use_sticky_edges = False
        _label_rows(drawing.axes, boxes, "median, quartiles, 5th and 95th percentiles", ".4g")
    return _figure(title, drawing)


@dataclass
class _Drawing:
    axes: "Axes"
    svg: str = ""


@contextmanager
def _drawing(height: float) -> Iterator[_Drawing]:
    """Axes to draw on, whatever the caller's matplotlib settings. `svg` is set on leaving."""
    import matplotlib.style
    from matplotlib.figure import Figure

    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser has the fonts
        figure, text = Figure((_WIDTH, height), layout="constrained"), io.StringIO()
        drawing = _Drawing(figure.add_subplot())
        yield drawing
        figure.savefig(text, format="svg", transparent=True)
    drawing.svg = text.getvalue()


def _figure(title: str, drawing: _Drawing, series: Sequence[Line | Bars] = ()) -> Markup:
    """Only the inside of the SVG is kept, less the group ids that every chart would repeat."""
    head, _, rest = drawing.svg.partition("</metadata>")
    shapes = re.sub(r'<g id="[^"]*"', "<g", rest.rpartition("</svg>")[0])
    legend = [(s.label, _colour(s.style), _dashes(s.style), isinstance(s, Bars)) for s in series]
    values = {"box": re.findall(r'viewBox="([^"]*)"', head)[0], "shapes": Markup(shapes)}
    return Markup(render("winnowrec.core", "chart.html", title=title, legend=legend, **values))


def _colour(style: int) -> str:
    return COLOURS[style % len(COLOURS)]


def _dashes(style: int) -> tuple[int, ...]:
    return _DASHES[style // len(COLOURS) % len(_DASHES)]


def _ticks(labels: Iterable[str]) -> list[str]:
    """One short line each, so that no label squeezes the chart."""
    plain = ("".join(c if c.isprintable() else " " for c in label) for label in labels)
    return [t if len(t) <= _MAX_TICK_LENGTH else t[: _MAX_TICK_LENGTH - 1] + "…" for t in plain]


def _rows_height(rows: int) -> float:
    return 0.6 + _ROW_HEIGHT * rows


def _value_axis(axes: "Axes", which: str, form: str) -> None:
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(f"{{x:{form}}}")
    axis.get_major_locator().set_params(nbins=5, steps=[1, 2, 5, 10])
    axis.grid(True)


def _label_rows(axes: "Axes", labels: Iterable[str], axis: str, form: str) -> None:
    ticks = _ticks(labels)
    axes.set_yticks(range(len(ticks)), ticks)
    axes.invert_yaxis()
    axes.set_xlabel(axis)
    _value_axis(axes, "x", form)
