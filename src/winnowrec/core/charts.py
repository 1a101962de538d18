"""The geometry of line and box charts, which a template draws as SVG."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

WIDTH, HEIGHT = 520, 270
LEFT, RIGHT, TOP, BOTTOM = 52, 500, 10, 228
_COLOURS = 8
_DASHES = ("none", "7 3", "2 3", "9 3 2 3")
_MAX_DOTS = 30  # on one line
_BOX_ROW = 38


class Dot(NamedTuple):
    x: float
    y: float
    error: float = math.nan


class Line(NamedTuple):
    label: str
    style: int
    """Lines with the same number look alike in every chart."""
    dots: list[Dot]


def ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """About five round numbers, from `low` or less to `high` or more."""
    span = high - low or abs(high) or 1
    unit = 10.0 ** math.floor(math.log10(span / 5))
    step = max(least_step, next(unit * n for n in (1, 2, 5, 10) if unit * n >= span / 6))
    first = math.floor(low / step + 1e-9)
    return [n * step for n in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]


def _scale(marks: Sequence[float], start: float, end: float) -> Callable[[float], float]:
    low, span = min(marks), max(marks) - min(marks)
    return lambda v: round(start + (end - start) * ((v - low) / span if span else 0.5), 1)


def line_chart(
    title: str,
    axis: str,
    lines: list[Line],
    marks: dict[float, str] | None = None,
    form: str = ".4g",
) -> dict[str, Any] | None:
    """None if there is nothing to draw. Without `marks`, x is a count."""
    lines = [ln._replace(dots=[d for d in ln.dots if math.isfinite(d.y)]) for ln in lines]
    lines = [line for line in lines if line.dots]
    dots = [dot for line in lines for dot in line.dots]
    if not dots:
        return None
    ends = [d.y + side * d.error if d.error > 0 else d.y for d in dots for side in (-1, 1)]
    levels = ticks(min(ends), max(ends))
    marks = marks or {at: f"{at:g}" for at in ticks(0, max(dot.x for dot in dots), 1)}
    x, y = _scale(list(marks), LEFT + 12, RIGHT), _scale(levels, BOTTOM, TOP)

    def drawn(line: Line) -> dict[str, Any]:
        shown = line.dots if len(line.dots) <= _MAX_DOTS else [max(line.dots, key=lambda d: d.y)]
        spread = [dot for dot in line.dots if dot.error > 0]
        return {
            "label": line.label,
            "colour": line.style % _COLOURS,
            "dash": _DASHES[line.style // _COLOURS % len(_DASHES)],
            "points": " ".join(f"{x(dot.x)},{y(dot.y)}" for dot in line.dots),
            "bars": " ".join(f"M{x(d.x)} {y(d.y - d.error)}V{y(d.y + d.error)}" for d in spread),
            "dots": [(x(dot.x), y(dot.y), format(dot.y, form)) for dot in shown],
        }

    return {
        "title": title,
        "axis": axis,
        "marks": [(x(at), text) for at, text in marks.items()],
        "levels": [(y(level), format(level, form)) for level in levels],
        "lines": [drawn(line) for line in lines],
    }


def box_chart(title: str, boxes: dict[str, list[float]]) -> dict[str, Any]:
    """One horizontal box for each set of five quantiles."""
    marks = ticks(min(b[0] for b in boxes.values()), max(b[-1] for b in boxes.values()))
    x = _scale(marks, LEFT + 24, RIGHT)
    return {
        "title": title,
        "bottom": _BOX_ROW * len(boxes),
        "marks": [(x(at), f"{at:.4g}") for at in marks],
        "boxes": [
            {"label": label, "y": _BOX_ROW * (row + 0.5), "x": [*map(x, quantiles)]}
            for row, (label, quantiles) in enumerate(boxes.items())
        ],
    }
