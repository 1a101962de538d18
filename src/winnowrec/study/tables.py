"""A study's tables for reading, the same in every form of output."""

import math
from collections import Counter
from collections.abc import Iterable
from operator import itemgetter
from statistics import median

from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.evaluation.significance import difference_cells
from winnowrec.study.analysis import Analysis, Group, Spread, gather
from winnowrec.study.jobs import EXPOSURE_K
from winnowrec.study.markup import Section, Strong, Table
from winnowrec.study.plan import point_text
from winnowrec.study.spec import Noise
from winnowrec.study.tuning import best
from winnowrec.training.validation import METRIC

_NONE = "-"
_LONGEST_REASON = 400
_OVER_SEEDS = "mean ± standard deviation over seeds"


def study_tables(found: Analysis) -> list[Section]:
    """The sections that have anything to show, the study's answer before its details."""
    makers = _problems, _other_code, _leads, _accuracy, _exposure, _degradation, _sensitivity
    sections = [make(found) for make in (*makers, _scores, _tests, _datasets, _times, _tuning)]
    return [section for section in sections if section.tables]


def _tables(columns: list[str], labels: int, rows: Iterable[list[str]]) -> list[Table]:
    """Each row starts with the title of the table that it goes in."""
    tables = gather(rows, itemgetter(0)).items()
    return [Table(title, columns, [row[1:] for row in own], labels) for title, own in tables]


def _number(value: float | None, form: str = ".4f") -> str:
    return _NONE if value is None or math.isnan(value) else format(value, form)


def _spread(spread: Spread, form: str = ".4f") -> str:
    error = f" ± {spread.sd:{form.lstrip('+')}}" if spread.seeds > 1 else ""
    return _number(spread.mean, form) + error


def _problems(found: Analysis) -> Section:
    note = "A run with no result is left out of every mean, and is tried again next time."
    failed, warned = [], []
    for cell, _, record, error, *_ in found.outcomes:
        if record:
            warned += [
                ["Warnings", str(cell), w[:_LONGEST_REASON]] for w in record.facts["warnings"]
            ]
        else:
            failed.append(["Runs with no result", str(cell), error[:_LONGEST_REASON]])
    return Section("Problems", note, _tables(["run", "reason"], 2, failed + warned))


def _other_code(found: Analysis) -> Section:
    note = (
        "These runs were made by another version of winnowrec or of the model, so this one may "
        "read the data otherwise or give other figures. Without --stored-only they are refitted."
    )
    runs = Counter(
        (outcome.cell.setup.entry.title, outcome.record.facts["code"][0])
        for outcome in found.outcomes
        if outcome.record and outcome.other_code
    )
    rows = (["Stored runs", *made, f"{count:,}"] for made, count in runs.items())
    return Section("Other code", note, _tables(["model", "winnowrec", "runs"], 2, rows))


def _leads(found: Analysis) -> Section:
    note = (
        "A lead is clear if p < 0.05 in Student's paired test over users. All the study's tests "
        "are corrected together, p-values by Holm's method and 95% intervals by Bonferroni's."
    )
    rows = []
    for (title, name), (first, *others) in found.ranked.items():
        if others and (test := found.lead(first, others[0], name)):
            verdict = [first.model, others[0].model, "yes" if test.significant else "no"]
            rows.append([title, name, *verdict, *difference_cells(test)[:3]])
    columns = ["metric", "best", "runner-up", "clear lead", "difference", "interval", "p"]
    return Section("The best against the runner-up", note, _tables(columns, 4, rows))


def _accuracy(found: Analysis) -> Section:
    note = f"On test rows: {_OVER_SEEDS}. Bold marks the best, and any not clearly behind it."
    if any(found.against_reference()):
        note += f" ↑ and ↓ mark a model that is clearly above or below {found.reference}."

    def cell(group: Group, name: str) -> str:
        text, ranked = (
            _spread(found.spread(group, name)),
            found.ranked.get((group.condition, name), [group]),
        )
        if (
            test := found.lead(group, group._replace(model=found.reference), name)
        ) and test.significant:
            text += " ↑" if test.difference > 0 else " ↓"
        behind = found.lead(ranked[0], group, name)
        top = not behind.significant if behind else group == ranked[0] and text != _NONE
        return Strong(text) if top else text

    metrics = found.study.metrics
    rows = (
        [group.condition, group.model, *(cell(group, name) for name in metrics), str(len(runs))]
        for group, runs in found.groups.items()
        if not group.point
    )
    return Section("Accuracy", note, _tables(["model", *metrics, "seeds"], 1, rows))


def _exposure(found: Analysis) -> Section:
    note = (
        f"Exposure is the share of test users whose top {EXPOSURE_K} holds the pushed item: "
        f"{_OVER_SEEDS}. Lower is better."
    )
    rows = (
        [g.condition, g.model, point_text(g.point), _spread(found.spread(g, "exposure"), ".1%")]
        for g in found.groups
        if g.noise.kind in PUSH_KINDS
    )
    return Section("Campaigns", note, _tables(["model", "setting", "exposure"], 2, rows))


def _degradation(found: Analysis) -> Section:
    note = f"Relative change from the run with the same seeds and no added noise: {_OVER_SEEDS}."
    metrics = found.study.metrics
    rows = (
        [g.condition, g.model, *(_spread(found.change(g, name), "+.1%") for name in metrics)]
        for g in found.groups
        if g.noise.level and not g.point and Noise() in found.study.noises
    )
    return Section("Robustness", note, _tables(["model", *metrics], 1, rows))


def _sensitivity(found: Analysis) -> Section:
    note = (
        f"Validation is {METRIC} on held-out training rows: choose settings by it alone. The other "
        "figures are on test rows."
    )
    names = ["validation", *found.study.metrics]
    rows = (
        [
            f"{g.model} on {g.condition}",
            point_text(g.point),
            *(_spread(found.spread(g, n)) for n in names),
        ]
        for g in found.groups
        if g.point
    )
    return Section("Sensitivity", note, _tables(["setting", *names], 1, rows))


def _scores(found: Analysis) -> Section:
    note = (
        "Scores of training interactions. AUC is the chance that a real one scores above an "
        "injected one: 0.5 is a coin toss."
    )
    rows = (
        [group.condition, group.model, kind, *map(_number, (median(real), median(fake), auc))]
        for group, kind, auc, real, fake in found.separations()
    )
    columns = ["model", "score", "median, real", "median, injected", "AUC"]
    return Section("Real and injected interactions", note, _tables(columns, 2, rows))


def _tests(found: Analysis) -> Section:
    note = f"Each model minus {found.reference}, with each user's difference averaged over seeds."
    rows = (
        [g.condition, g.model, n, *difference_cells(t)] for g, n, t in found.against_reference()
    )
    columns = ["model", "metric", "difference", "interval", "p", "users"]
    return Section("Paired tests", note, _tables(columns, 2, rows))


def _datasets(found: Analysis) -> Section:
    note = (
        "Sizes of the first split, before noise is added. A row is a distinct pair of a user and "
        "an item. Validation rows are held out of the training rows."
    )
    rows = (["Splits and sizes", *d[:3], *(_number(n, ",") for n in d[3:])] for d in found.datasets)
    columns = ["data", "test split", "validation", "users", "items", "train", "test", "ties"]
    return Section("Data", note, _tables(columns, 3, rows))


def _times(found: Analysis) -> Section:
    note = (
        "Means over seeds, in seconds on the clock. A fit is the search for the best epoch and "
        "then the final training; an epoch leaves out its validation."
    )
    forms = {"epoch_seconds": ".2f", "epochs_run": ".1f", "epochs_chosen": ".1f", "seconds": ",.1f"}
    rows = (
        [
            g.condition,
            g.model,
            *(_number(found.spread(g, n).mean, form) for n, form in forms.items()),
        ]
        for g in found.groups
        if not g.point
    )
    columns = ["model", "an epoch", "epochs run", "best epoch", "whole fit"]
    return Section("Training time", note, _tables(columns, 1, rows))


def _tuning(found: Analysis) -> Section:
    rows = []
    for cell, tried in found.searches.items():
        if scored := [trial for trial in tried if trial.score is not None]:
            group, (settings, score, _) = Group.of(cell), best(scored)
            short = ((k, f"{v:.4g}" if isinstance(v, float) else v) for k, v in settings.items())
            counts = map(str, (cell.seed, len(tried), len(tried) - len(scored)))
            scores = _number(tried[0].score), _number(score)
            rows.append([group.condition, group.model, point_text(tuple(short)), *counts, *scores])
    columns = ["model", "chosen", "seed", "trials", "failed", "untuned", "tuned"]
    return Section("Tuning", f"Chosen by {METRIC} on validation rows.", _tables(columns, 2, rows))
