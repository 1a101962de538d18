"""The study's page: its tables, with learning, robustness, sensitivity and score charts."""

from collections import defaultdict
from collections.abc import Iterator

from markupsafe import Markup

from winnowrec.core.charts import Dot, Line, box_chart, line_chart
from winnowrec.core.html import render
from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.study.markup import Section, Strong
from winnowrec.study.plan import point_text
from winnowrec.study.results import FILES, Group, Results
from winnowrec.study.spec import Noise
from winnowrec.study.tables import condition_title, conditions, gather
from winnowrec.training.validation import METRIC

_CHARTED = 2  # how many of the study's metrics, from the first


def study_page(results: Results, sections: list[Section]) -> str:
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
        files=FILES,
        is_strong=lambda cell: isinstance(cell, Strong),
    )


def _style(results: Results, label: str) -> int:
    return list(dict.fromkeys(entry.title for entry in results.study.models)).index(label)


def _learning(results: Results) -> Iterator[Markup]:
    for title, groups in conditions(results).items():
        lines = []
        for group in groups:
            for record in list(results.groups[group].values())[:1]:
                history = [row for row in record.facts["history"] if METRIC in row]
                dots = [Dot(epoch, row[METRIC]) for epoch, row in enumerate(history, 1)]
                lines.append(Line(group.model, _style(results, group.model), dots))
        yield line_chart(title, "epoch", lines)


def _robustness(results: Results) -> Iterator[Markup]:
    study = results.study
    for data in (entry.title for entry in study.data):
        models = dict.fromkeys(group.model for group in results.groups if group.data == data)
        for kind in dict.fromkeys(noise.kind for noise in study.noises if noise.level):
            noises = [noise for noise in study.noises if noise.kind == kind or not noise.level]
            noises.sort(key=lambda noise: noise.level)
            marks = {noise.level: f"{100 * noise.level:g}%" for noise in noises}
            views = [("", results.spread, ".4g"), ("change in ", results.change, "+.1%")]
            for name in study.metrics[:_CHARTED] if len(noises) > 1 else ():
                for prefix, measure, form in views:
                    lines = [
                        Line(
                            model,
                            _style(results, model),
                            [
                                Dot(n.level, *measure(Group(data, n, model), name)[:2])
                                for n in noises
                            ],
                        )
                        for model in models
                    ]
                    title = f"{data}: {prefix}{name}"
                    yield line_chart(title, f"{kind} noise added", lines, marks, form)


def _exposure(results: Results) -> Iterator[Markup]:
    """Exposure as a campaign grows: a chart for each data set and kind with several sizes."""
    pushed = (g for g in results.groups if g.noise.kind in PUSH_KINDS and not g.point)
    for title, groups in gather(pushed, lambda g: f"{g.data}, {g.noise.kind}").items():
        groups.sort(key=lambda group: group.noise.level)
        marks = {group.noise.level: f"{100 * group.noise.level:g}%" for group in groups}
        lines = [
            Line(
                model,
                _style(results, model),
                [Dot(g.noise.level, *results.spread(g, "exposure")[:2]) for g in own],
            )
            for model, own in gather(groups, lambda group: group.model).items()
        ]
        if len(marks) > 1:
            yield line_chart(f"{title}: exposure", "accounts added", lines, marks, ".1%")


def _sensitivity(results: Results) -> Iterator[Markup]:
    """A chart for each swept setting. A crossed sweep has a line for each value of the second."""
    sweeps: dict[tuple[str, str], dict[str, list[Group]]] = defaultdict(lambda: defaultdict(list))
    for group in results.groups:
        if group.point:
            title, setting = f"{group.model} on {condition_title(group)}", group.point[0][0]
            sweeps[title, setting][point_text(group.point[1:])].append(group)
    for (title, setting), rows in sweeps.items():
        steps = next(iter(rows.values()))
        marks = {float(at): str(group.point[0][1]) for at, group in enumerate(steps)}

        def line(label: str, style: int, groups: list[Group], name: str) -> Line:
            dots = [Dot(at, *results.spread(group, name)[:2]) for at, group in enumerate(groups)]
            return Line(label, style, dots)

        for name in results.study.metrics[:_CHARTED]:
            lines = [
                line(label or name, style, groups, name)
                for style, (label, groups) in enumerate(rows.items())
            ]
            yield line_chart(f"{title}: {name}", setting, lines, marks)


def _scores(results: Results) -> Iterator[Markup]:
    for row in results.scores.to_dict("records"):
        noise = Noise(row["noise"], row["level"])
        boxes = {
            label: [value for name, value in row.items() if str(name).startswith(f"{side}_")]
            for label, side in (("real", "real"), ("injected", "fake"))
        }
        yield box_chart(f"{row['model']} on {row['data']}, {noise}: {row['score']} score", boxes)
