"""`winnowrec study`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli.output import note, show, show_table


def command(
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="What to fit, and on what.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the tables and report.")],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take a named data set from DIR/NAME.")
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep finished fits here, not in the output's runs/."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:N, for all models.")
    ] = None,
    stored_only: Annotated[
        bool, typer.Option("--stored-only", help="Fit nothing: report on what has finished.")
    ] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Fit on this running Ray cluster.")
    ] = None,
    ray_cpus: Annotated[int, typer.Option(metavar="N", help="CPUs for each fit on Ray.")] = 1,
    ray_gpus: Annotated[
        float | None, typer.Option(metavar="X", help="GPUs for each fit on Ray: 1 if it has any.")
    ] = None,
) -> None:
    """Compare models over data sets, noise and seeds. Run it again to resume."""
    from winnowrec.study import run_study
    from winnowrec.study.tables import study_tables

    results = run_study(
        study,
        out,
        data=data,
        store=store,
        device=device,
        stored_only=stored_only,
        ray=ray,
        ray_cpus=ray_cpus,
        ray_gpus=ray_gpus,
    )
    for section in study_tables(results):
        if section.title in ("Accuracy", "Campaigns", "The best against the runner-up"):
            show(f"{section.title}. {section.note}\n")
            for table in section.tables:
                show(table.title)
                show_table(table.columns, table.rows)
                show()
    note(f"{results.tally()}. Open {out / 'report.html'}")
    if results.failures:
        raise typer.Exit(1)
