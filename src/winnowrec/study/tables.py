"""A study's tables for reading, the same in every form of output."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from winnowrec.data.datasets.noise import PUSH_KINDS
from winnowrec.evaluation.significance import difference_cells
from winnowrec.study.jobs import EXPOSURE_K
from winnowrec.study.markup import Section, Strong, Table
from winnowrec.study.plan import point_text
from winnowrec.study.results import Group, Results, Spread
from winnowrec.study.spec import Noise
from winnowrec.study.tuning import best
from winnowrec.training.validation import METRIC

_NONE = "-"
_LONGEST_REASON = 400


def study_tables(results: Results) -> list[Section]:
    """The sections that have anything to show."""
    reference, tests = results.reference, len(results.tests)
    marks = (
        f" ↑ and ↓ mark a model above or below {reference} in a paired test over users "
        "(p < 0.05 after correction)."
    )
    sections = [
        Section(
            "Problems",
            "A run with no result is left out of every mean, and is tried again next time.",
            _problems(results),
        ),
        Section(
            "Other code",
            "These runs were made by another version of winnowrec or of the model, so this one "
            "may read the data otherwise or give other figures. Run the study without "
            "--stored-only to fit them again.",
            _other_code(results),
        ),
        Section(
            "Data",
            "Sizes of the first split, before noise is added. A row is a distinct pair of a user "
            "and an item. Validation rows are held out of the training rows.",
            _datasets(results),
        ),
        Section(
            "Accuracy",
            "On test rows: mean ± standard deviation over seeds. Bold marks the highest, and any "
            "that a paired test over users cannot tell from it." + marks * bool(tests),
            _accuracy(results),
        ),
        Section(
            "The best against the runner-up",
            "Student's paired test over users. The best model is tested against every other, and "
            "the tests of one metric are corrected together.",
            _leads(results),
        ),
        Section(
            "Campaigns",
            f"Exposure is the share of test users whose top {EXPOSURE_K} holds the pushed item: "
            "mean ± standard deviation over seeds. Lower is better.",
            _exposure(results),
        ),
        Section(
            "Robustness",
            "Relative change from the run with the same seeds and no added noise: mean ± "
            "standard deviation over seeds.",
            _degradation(results),
        ),
        Section(
            "Sensitivity",
            f"Validation is {METRIC} on held-out training rows: choose settings by it alone. "
            "The other figures are on test rows.",
            _sensitivity(results),
        ),
        Section(
            "Real and injected interactions",
            "Scores of training interactions. AUC is the chance that a real one scores above an "
            "injected one: 0.5 is a coin toss.",
            _scores(results),
        ),
        Section(
            "Paired tests",
            f"Each model minus {reference}: Student's paired test over users, each user's "
            f"difference averaged over seeds. All {tests} tests are corrected together, p-values "
            "by Holm's method and 95% intervals by Bonferroni's.",
            _tests(results),
        ),
        Section(
            "Training time",
            "Means over seeds, in seconds on the clock. A fit is the search for the best epoch "
            "and then the final training; an epoch leaves out its validation.",
            _times(results),
        ),
        Section("Tuning", f"Chosen by {METRIC} on validation rows.", _tuning(results)),
    ]
    return [section for section in sections if section.tables]


def gather(groups: Iterable[Group], title: Callable[[Group], str]) -> dict[str, list[Group]]:
    """The groups under each title, in order."""
    gathered = defaultdict(list)
    for group in groups:
        gathered[title(group)].append(group)
    return gathered


def condition_title(group: Group) -> str:
    return f"{group.data}, {group.noise}"


def conditions(results: Results) -> dict[str, list[Group]]:
    """The models, without their sweeps, for each data set and amount of noise."""
    return gather((group for group in results.groups if not group.point), condition_title)


def _number(value: float, form: str = ".4f") -> str:
    return _NONE if math.isnan(value) else format(value, form)


def _spread(spread: Spread, form: str = ".4f") -> str:
    error = f" ± {spread.sd:{form.lstrip('+')}}" if spread.seeds > 1 else ""
    return _number(spread.mean, form) + error


def _accuracy(results: Results) -> list[Table]:
    metrics, tables = results.study.metrics, []
    for title, groups in conditions(results).items():
        rows = [[group.model] for group in groups]
        for name in metrics:
            top = [group for group in groups if (group, name) in results.lead_tests]
            for leader in top[:1]:
                top += [g for g, t in results.lead_tests[leader, name].items() if not t.significant]
            for row, group in zip(rows, groups, strict=True):
                text, test = _spread(results.spread(group, name)), results.tests.get((group, name))
                if test and test.significant:
                    text += " ↑" if test.difference > 0 else " ↓"
                row.append(Strong(text) if group in top else text)
        for row, group in zip(rows, groups, strict=True):
            row.append(str(len(results.groups[group])))
        tables.append(Table(title, ["model", *metrics, "seeds"], rows))
    return tables


def _leads(results: Results) -> list[Table]:
    rows = defaultdict(list)
    for (leader, name), tests in results.lead_tests.items():
        for second, test in list(tests.items())[:1]:
            row = [name, leader.model, second.model, "yes" if test.significant else "no"]
            rows[condition_title(leader)].append([*row, *difference_cells(test)[:3]])
    columns = ["metric", "best", "runner-up", "clear lead", "difference", "interval", "p"]
    return [Table(title, columns, body, 4) for title, body in rows.items()]


def _exposure(results: Results) -> list[Table]:
    pushed = (group for group in results.groups if group.noise.kind in PUSH_KINDS)
    return [
        Table(
            title,
            ["model", "setting", "exposure"],
            [
                [g.model, point_text(g.point), _spread(results.spread(g, "exposure"), ".1%")]
                for g in groups
            ],
            2,
        )
        for title, groups in gather(pushed, condition_title).items()
    ]


def _datasets(results: Results) -> list[Table]:
    columns = ["data", "test split", "validation", "users", "items", "train", "test", "ties"]
    rows = [
        [*about[:3], *(_NONE if size is None else f"{size:,}" for size in about[3:])]
        for about in results.datasets
    ]
    return [Table("Splits and sizes", columns, rows, 3)]


def _other_code(results: Results) -> list[Table]:
    runs = Counter(
        (outcome.cell.setup.entry.title, outcome.record.facts["code"][0])
        for outcome in results.outcomes
        if outcome.record and outcome.other_code
    )
    rows = [[*made, f"{count:,}"] for made, count in runs.items()]
    return [Table("Stored runs", ["model", "winnowrec", "runs"], rows, 2)] if rows else []


def _degradation(results: Results) -> list[Table]:
    metrics, tables = results.study.metrics, []
    for title, groups in conditions(results).items():
        if groups[0].noise.level and Noise() in results.study.noises:
            rows = [
                [group.model, *(_spread(results.change(group, name), "+.1%") for name in metrics)]
                for group in groups
            ]
            tables.append(Table(title, ["model", *metrics], rows))
    return tables


def _sensitivity(results: Results) -> list[Table]:
    names = ["validation", *results.study.metrics]
    swept = (group for group in results.groups if group.point)
    return [
        Table(
            title,
            ["setting", *names],
            [
                [point_text(g.point), *(_spread(results.spread(g, n)) for n in names)]
                for g in groups
            ],
        )
        for title, groups in gather(swept, lambda g: f"{g.model} on {condition_title(g)}").items()
    ]


def _scores(results: Results) -> list[Table]:
    rows = defaultdict(list)
    for row in results.scores.to_dict("records"):
        numbers = map(_number, (row["real_50"], row["fake_50"], row["auc"]))
        title = f"{row['data']}, {Noise(row['noise'], row['level'])}"
        rows[title].append([row["model"], row["score"], *numbers])
    columns = ["model", "score", "median, real", "median, injected", "AUC"]
    return [Table(title, columns, body, 2) for title, body in rows.items()]


def _tests(results: Results) -> list[Table]:
    rows = defaultdict(list)
    for (group, name), test in results.tests.items():
        rows[condition_title(group)].append([group.model, name, *difference_cells(test)])
    columns = ["model", "metric", "difference", "interval", "p", "users"]
    return [Table(title, columns, body, 2) for title, body in rows.items()]


def _times(results: Results) -> list[Table]:
    forms = {"epoch_seconds": ".2f", "epochs_run": ".1f", "epochs_chosen": ".1f", "seconds": ",.1f"}
    return [
        Table(
            title,
            ["model", "an epoch", "epochs run", "best epoch", "whole fit"],
            [
                [g.model, *(_number(results.spread(g, n).mean, form) for n, form in forms.items())]
                for g in groups
            ],
        )
        for title, groups in conditions(results).items()
    ]


def _tuning(results: Results) -> list[Table]:
    rows = defaultdict(list)
    for cell, tried in results.searches.items():
        if scored := [trial for trial in tried if trial.score is not None]:
            winner = best(scored)
            short = (
                (k, f"{v:.4g}" if isinstance(v, float) else v) for k, v in winner.settings.items()
            )
            first = _NONE if tried[0].score is None else f"{tried[0].score:.4f}"
            counts = map(str, (cell.seed, len(tried), len(tried) - len(scored)))
            row = [cell.setup.entry.title, point_text(tuple(short)), *counts, first]
            rows[f"{cell.condition.data}, {cell.condition.noise}"].append(
                [*row, f"{winner.score:.4f}"]
            )
    columns = ["model", "chosen", "seed", "trials", "failed", "untuned", "tuned"]
    return [Table(title, columns, body, 2) for title, body in rows.items()]


def _problems(results: Results) -> list[Table]:
    missing = [[str(o.cell), o.error[:_LONGEST_REASON]] for o in results.outcomes if not o.record]
    warned = [
        [str(outcome.cell), note[:_LONGEST_REASON]]
        for outcome in results.outcomes
        if outcome.record
        for note in outcome.record.facts["warnings"]
    ]
    tables = [
        Table("Runs with no result", ["run", "reason"], missing, 2),
        Table("Warnings", ["run", "warning"], warned, 2),
    ]
    return [table for table in tables if table.rows]
