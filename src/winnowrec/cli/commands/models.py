"""`winnowrec models`."""

import inspect
import json
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin

import typer

from winnowrec.cli.output import show, show_table
from winnowrec.models.registry import model_class, model_names
from winnowrec.settings import config_names

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from winnowrec.training import Model

_BOUNDS = {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}


def command(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Show this model's settings.")
    ] = None,
) -> None:
    """List the models, or one model's settings with their meanings and defaults."""
    if name is None:
        classes = {known: model_class(known) for known in model_names()}
        show_table(
            ["name", "social table", "what it is"],
            ([n, "needed" if c.needs_social else "", _summary(c)] for n, c in classes.items()),
        )
        show("\n`winnowrec models NAME` shows a model's settings.")
        show(f"Configs for `fit --config`: {', '.join(config_names())}")
        return
    model = model_class(name)
    show(f"{model.name}: {_summary(model)}")
    show("It needs a social table.\n" if model.needs_social else "")
    show_table(
        ["setting", "default", "values", "meaning"],
        (
            [key, _text(field.get_default()), _values(field), field.description or ""]
            for key, field in model.model_fields.items()
        ),
    )


def _summary(model: "type[Model]") -> str:
    return " ".join((inspect.getdoc(model) or "").partition("\n\n")[0].split())


def _text(value: Any) -> str:
    """A value as `--set` takes it."""
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _values(field: "FieldInfo") -> str:
    if field.annotation in (bool, bool | None):
        return "true, false"
    if get_origin(field.annotation) is Literal:
        return ", ".join(map(_text, get_args(field.annotation)))
    return ", ".join(
        f"{sign} {getattr(bound, key):g}"
        for bound in field.metadata
        for key, sign in _BOUNDS.items()
        if hasattr(bound, key)
    )
