"""`winnowrec fit`."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from winnowrec.cli.data_options import (
    Events,
    Items,
    Reading,
    Social,
    Users,
    load_dataset,
    reading_options,
)
from winnowrec.cli.lists import Block, Store, Trust
from winnowrec.cli.output import note
from winnowrec.cli.results import show_fit
from winnowrec.core.errors import DivergedError, LostProcessError, SettingsError
from winnowrec.core.files import check_output
from winnowrec.core.locks import locked
from winnowrec.models.registry import model_class
from winnowrec.settings import gather_settings


def _option(metavar: str, text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, show_default=False)


@reading_options
def command(
    events: Events,
    out: Annotated[Path, _option("FILE", "The model file to write.")],
    reading: Reading,
    social: Social = None,
    items: Items = None,
    users: Users = None,
    store: Store = None,
    model: Annotated[
        str | None, _option("NAME", "auto by default; `winnowrec models` lists all.")
    ] = None,
    assignments: Annotated[
        list[str] | None, _option("KEY=VALUE", "A setting of the model. Repeatable.", "--set")
    ] = None,
    config: Annotated[
        str | None, _option("FILE", "A TOML file of settings, or a shipped config's name.")
    ] = None,
    validation: Annotated[
        float | None,
        _option("SHARE", "Rows held out to choose epochs: 0.1 by default; 0 for none."),
    ] = None,
    seed: Annotated[int | None, _option("N", "Fixes every random draw.")] = None,
    device: Annotated[str | None, _option("NAME", "auto, cpu, cuda or cuda:N.")] = None,
    budget: Annotated[float | None, _option("SECONDS", "The time that auto may take.")] = None,
    defend: Annotated[
        bool | None,
        typer.Option(
            "--defend/--no-defend",
            help="Discount the accounts that look like abuse, as by default, or count everyone.",
            show_default=False,
        ),
    ] = None,
    trust: Trust = None,
    block: Block = None,
    resume: Annotated[
        bool | None,
        typer.Option(
            "--resume/--no-resume",
            help="Go on from checkpoints of the same data and settings, as by default, or not.",
            show_default=False,
        ),
    ] = None,
    ray: Annotated[
        str | None, _option("ADDRESS", "Do the stages that work in blocks on this Ray cluster.")
    ] = None,
    history_out: Annotated[
        Path | None, _option("FILE", "Write each epoch's losses and score as a table.")
    ] = None,
) -> None:
    """Train a model and save it as one file."""
    folder = Path(f"{out}.checkpoints")
    with _stoppable():
        settings = gather_settings(
            config,
            assignments or (),
            model=model,
            validation=validation,
            seed=seed,
            device=device,
            budget=budget,
            defend=defend,
        )
        if ratings := settings.pop("ratings", None):
            reading.setdefault("ratings", ratings)
        chosen = model_class(str(settings.pop("model", "auto")))(**settings)

        from winnowrec.data import Dataset, write_table
        from winnowrec.ops.shards import is_leader, process_count
        from winnowrec.recommender.changes.lasting import data_without_erased
        from winnowrec.recommender.changes.stored import data_with_store, marked
        from winnowrec.recommender.changes.verdicts import Verdicts
        from winnowrec.recommender.edge.inputs import accounts
        from winnowrec.recommender.storage.model_file import read_info
        from winnowrec.training.checkpoints import remove_checkpoints

        if store is not None and process_count() > 1:
            raise SettingsError("--store works in one process: several would read different rows.")
        replaced = read_info(out)

        def fit(data: Dataset) -> Any:
            """With the replaced model's verdicts too, each of which keeps its date."""
            trusted, blocked = accounts(trust, block)
            verdicts = Verdicts.of(replaced).plus(trusted, blocked, data.users, "data")
            good, bad = (data.users.labels[m] for m in verdicts.marks(data.users, data.events))
            fitted = chosen.fit(
                data, trust=good, block=bad, checkpoint=folder, resume=resume, ray=ray
            )
            return marked(fitted, verdicts.entry)

        if not is_leader():
            logging.getLogger("winnowrec").setLevel(logging.ERROR)
            warnings.simplefilter("ignore")
            fit(data_without_erased(Dataset(events, social, items=items, **reading), replaced))
            return
        _check_outputs(
            out, history_out, [events, social, items, users, trust, block, config, store]
        )
        data = load_dataset(events, social, reading, items=items, users=users)
        data, marks = data_with_store(data, store)
        data = data_without_erased(data, replaced)
        with locked(folder):
            try:
                fitted = marked(fit(data), marks)
            except DivergedError:
                remove_checkpoints(folder)  # They could only diverge again.
                raise
            fitted.save(out)
            if history_out and len(fitted.history):
                write_table(fitted.history, history_out)
            elif history_out:
                note(f"{chosen.name} trained no epochs, so {history_out} is not written.")
            remove_checkpoints(folder)
        if folder.exists():
            note(f"{folder} still holds other fits' checkpoints. Delete it if you need none.")
    show_fit(fitted)
    note(f"Saved {out}")


def _check_outputs(out: Path, history: Path | None, inputs: list[Any]) -> None:
    from winnowrec.data import table_format

    check_output(out, inputs)
    if history is not None:
        if history.resolve() == out.resolve():
            raise SettingsError("--history-out and --out name the same file.")
        check_output(history, inputs)
        table_format(history)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which schedulers send, and `torchrun` when one of its processes has died."""


def _terminate(*_: object) -> None:
    raise _Terminated


@contextmanager
def _stoppable() -> Iterator[None]:
    """End on Ctrl-C or SIGTERM with the shell's usual status, and say how to go on."""
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    except KeyboardInterrupt as stop:
        terminated = isinstance(stop, _Terminated)
        how = "Stopped from outside" if terminated else "Interrupted"
        note(f"{how}. Repeat the command to go on from its last checkpoint.")
        raise typer.Exit(128 + (signal.SIGTERM if terminated else signal.SIGINT)) from None
    except LostProcessError:
        previous = signal.SIG_IGN  # or torchrun's signal could cut off the message
        raise
    finally:
        signal.signal(signal.SIGTERM, previous)
