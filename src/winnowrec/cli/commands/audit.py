"""`winnowrec audit`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.data_options import Events, Items, Reading, Social, load_dataset, reading_options
from winnowrec.cli.lists import Block, Trust
from winnowrec.cli.output import note, show
from winnowrec.core.files import check_output


@reading_options
def command(
    events: Events,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the tables and report.")],
    reading: Reading,
    social: Social = None,
    items: Items = None,
    trust: Trust = None,
    block: Block = None,
    since: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="An earlier audit. By default, the one in --out."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Fixes every random draw.")] = 0,
    trial: Annotated[
        bool, typer.Option(help="Measure campaigns' reach, and whether dropping random rows helps.")
    ] = True,
) -> None:
    """Find fake accounts, campaigns and noisy rows. Write cleaned tables and a report."""
    data = load_dataset(events, social, reading, items=items)

    from winnowrec.auditing import audit, check_folder
    from winnowrec.auditing.folder import holds_audit

    for path in check_folder(out, data).values():
        check_output(path, [items, trust, block])
    since = since or (out if holds_audit(out) else None)
    result = audit(data, seed=seed, trial=trial, trust=trust, block=block, since=since)
    paths = result.save(out)
    show(str(result.summary))
    note(f"Wrote {', '.join(path.name for path in paths)} in {out}")
    note(f"Open {out / 'report.html'} in a browser for the evidence and the next steps.")
