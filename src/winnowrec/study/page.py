"""The study's page: its tables, with learning, robustness, sensitivity and score charts."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from markupsafe import Markup

from winnowrec.core.charts import Dot, Line, box_chart, line_chart
from winnowrec.core.html import render
from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.study.analysis import Analysis, Group, Spread, gather
from winnowrec.study.markup import Section, Strong
from winnowrec.study.plan import point_text
from winnowrec.training.validation import METRIC

_CHARTED = 2  # how many of the study's metrics, from the first


def study_page(results: Analysis, sections: list[Section], files: Sequence[str]) -> str:
    """The report as one HTML document that loads nothing and runs no script."""
    drawn = {
        "Robustness": _robustness(results),
        "Campaigns": _exposure(results),
        "Sensitivity": _sensitivity(results),
        "Real and injected interactions": _scores(results),
        "Learning": _learning(results),
    }
    notes = {
        "Robustness": "Accuracy on test rows as noise is added.",
        "Learning": f"Validation {METRIC} after each epoch, for the first seed.",
    }
    figures = {title: [chart for chart in found if chart] for title, found in drawn.items()}
    sections = sections.copy()
    after = [section.title for section in sections].index("Accuracy") + 1
    for title, note in notes.items():
        if figures[title] and all(section.title != title for section in sections):
            sections.insert(after, Section(title, note, []))
    return render(
        "winnowrec.study",
        "study.html",
        results=results,
        sections=sections,
        figures=figures,
        files=files,
        is_strong=lambda cell: isinstance(cell, Strong),
    )


def _style(results: Analysis, label: str) -> int:
    return list(dict.fromkeys(entry.title for entry in results.study.models)).index(label)


def _learning(results: Analysis) -> Iterator[Markup]:
    for title, groups in results.conditions.items():
        lines = []
        for group in groups:
            for record in list(results.groups[group].values())[:1]:
                history = [row for row in record.facts["history"] if METRIC in row]
                dots = [Dot(epoch, row[METRIC]) for epoch, row in enumerate(history, 1)]
                lines.append(Line(group.model, _style(results, group.model), dots))
        yield line_chart(title, "epoch", lines)


def _by_level(
    results: Analysis, groups: Iterable[Group], measure: Callable[[Group, str], Spread], name: str
) -> tuple[list[Line], dict[float, str]]:
    """A line for each model over the levels of noise, if there are several, and their marks."""
    groups = sorted((group for group in groups if not group.point), key=lambda g: g.noise.level)
    marks = {group.noise.level: f"{100 * group.noise.level:g}%" for group in groups}
    lines = [
        Line(
            model, _style(results, model), [Dot(g.noise.level, *measure(g, name)[:2]) for g in own]
        )
        for model, own in gather(groups, lambda group: group.model).items()
    ]
    return lines if len(marks) > 1 else [], marks


def _robustness(results: Analysis) -> Iterator[Markup]:
    views = [("", results.spread, ".4g"), ("change in ", results.change, "+.1%")]
    for data, kind in dict.fromkeys(
        (g.data, g.noise.kind) for g in results.groups if g.noise.level
    ):
        groups = [g for g in results.groups if g.data == data and g.noise.kind in (kind, "none")]
        for name in results.study.metrics[:_CHARTED]:
            for prefix, measure, form in views:
                drawn = _by_level(results, groups, measure, name)
                yield line_chart(f"{data}: {prefix}{name}", f"{kind} noise added", *drawn, form)


def _exposure(results: Analysis) -> Iterator[Markup]:
    pushed = (group for group in results.groups if group.noise.kind in PUSH_KINDS)
    for title, groups in gather(pushed, lambda g: f"{g.data}, {g.noise.kind}").items():
        drawn = _by_level(results, groups, results.spread, "exposure")
        yield line_chart(f"{title}: exposure", "accounts added", *drawn, ".1%")


def _sensitivity(results: Analysis) -> Iterator[Markup]:
    """A chart for each swept setting. A crossed sweep has a line for each value of the second."""
    swept = (group for group in results.groups if group.point)
    for groups in gather(swept, lambda g: repr((g.condition, g.model, g.point[0][0]))).values():
        first, rows = groups[0], gather(groups, lambda group: point_text(group.point[1:]))
        marks = {float(at): str(g.point[0][1]) for at, g in enumerate(next(iter(rows.values())))}
        for name in results.study.metrics[:_CHARTED]:
            lines = []
            for style, (label, own) in enumerate(rows.items()):
                dots = [Dot(at, *results.spread(group, name)[:2]) for at, group in enumerate(own)]
                lines.append(Line(label or name, style, dots))
            title = f"{first.model} on {first.condition}: {name}"
            yield line_chart(title, first.point[0][0], lines, marks)


def _scores(results: Analysis) -> Iterator[Markup]:
    for group, kind, _, real, fake in results.separations():
        boxes = {"real": real.tolist(), "injected": fake.tolist()}
        yield box_chart(f"{group.model} on {group.condition}: {kind} score", boxes)
