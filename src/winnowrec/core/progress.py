"""A progress bar on standard error, drawn only on a terminal or in a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `update(done, note="", total=None)`, which moves a bar that shows the time left."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[note]}", markup=False),
        console=stderr,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=3600,
        disable=not (stderr.is_terminal or stderr.is_jupyter),
    ) as bar:
        task = bar.add_task(label, total=total, completed=done, note="")

        def update(done: int, note: str = "", total: int | None = None) -> None:
            bar.update(task, completed=done, note=note, total=total)

        yield update
