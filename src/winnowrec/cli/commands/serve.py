"""`winnowrec serve`."""

from pathlib import Path
from typing import Annotated

import typer

from winnowrec.cli import lists
from winnowrec.core.errors import NotSupportedError


def command(
    model: lists.ModelFile,
    store: Annotated[
        str | None,
        typer.Option(
            "--store",
            metavar="STORE",
            help="Take events, and keep them in this SQLite file or URL.",
        ),
    ] = None,
    keep_days: Annotated[
        float | None,
        typer.Option(metavar="N", help="Drop older events from the store, once MODEL has them."),
    ] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="MODEL=SHARE", help="Give some users another model.")
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    token_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Holds the token to require. Or set WINNOWREC_TOKEN."),
    ] = None,
    show_friends: Annotated[
        bool, typer.Option("--show-friends", help="Name friends and similar users in answers.")
    ] = False,
    precompute: Annotated[
        int, typer.Option(metavar="N", min=0, help="Keep lists ready for the N most active users.")
    ] = 250_000,
) -> None:
    """Answer over HTTP, and pick up the model file whenever it is replaced."""
    try:
        from winnowrec.server.running import read_token, serve
        from winnowrec.server.trials import Trial
    except ModuleNotFoundError as error:
        raise NotSupportedError(
            f"The server needs {error.name}. In winnowrec's source, run: pip install '.[serve]'"
        ) from None

    token, tried = read_token(token_file), None if trial is None else Trial.parse(trial)
    serve(model, host, port, token, show_friends, precompute, store, keep_days, tried)
