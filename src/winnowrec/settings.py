"""Settings from TOML files and from `KEY=VALUE` text. The models check names and values."""

import tomllib
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from winnowrec.core.errors import SettingsError, TooLargeError
from winnowrec.core.files import PathLike

SHIPPED = Path(__file__).with_name("configs")
_LARGEST_FILE = 2**20


def config_names() -> list[str]:
    """The configs that come with the package."""
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def read_config(name_or_path: PathLike) -> dict[str, Any]:
    """Read settings from a flat TOML file, or from a config that ships with the package.

    Args:
        name_or_path: A file's path, or one of `config_names()`.

    Returns:
        The settings by name. The key `model` names the model, and `ratings` is `Dataset`'s.

    Example:
        >>> wr.fit("events.csv", "follows.csv", **read_config("dcdsr-yelp"))
    """
    path = _find(name_or_path)
    if path.stat().st_size > _LARGEST_FILE:
        raise TooLargeError(f"{path}: more than the limit of 1 MiB for a config file.")
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(
            f'{path} is not valid TOML: {error}. Write lines such as dim = 64 and model = "dcdsr".'
        ) from error
    if not config:
        raise SettingsError(f"{path} is empty: it has no settings.")
    for key, value in config.items():
        if isinstance(value, dict):
            raise SettingsError(f"{path} has a table [{key}]. Put each setting at the top level.")
    if not isinstance(config.get("model", ""), str):
        raise SettingsError(f'{path}: model must be one name, as in model = "dcdsr".')
    return config


def _find(name_or_path: PathLike) -> Path:
    path, names = Path(name_or_path), config_names()
    if path.is_file():
        return path
    if (name := str(name_or_path).removesuffix(".toml")) in names:
        return SHIPPED / f"{name}.toml"
    close = get_close_matches(name, names, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The shipped ones are {', '.join(names)}."
    raise SettingsError(f"There is no config file {path}. {hint}")


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Settings from `KEY=VALUE` texts. A value is TOML, `None`, or else plain text."""
    settings = {}
    for assignment in assignments:
        key, _, value = (part.strip() for part in assignment.partition("="))
        if not key or not value:
            raise SettingsError(f"--set takes KEY=VALUE, as in --set dim=64, not {assignment!r}.")
        settings[key] = _value(value)
    return settings


def _value(text: str) -> Any:
    if text == "None":
        return None
    try:
        parsed = tomllib.loads(f"value = {text}")
    except tomllib.TOMLDecodeError:
        return text
    return parsed["value"] if len(parsed) == 1 else text


def gather_settings(
    config: PathLike | None = None, assignments: Iterable[str] = (), **flags: Any
) -> dict[str, Any]:
    """The flags that are not None, over the assignments, over the config file."""
    given = {name: value for name, value in flags.items() if value is not None}
    return ({} if config is None else read_config(config)) | parse_settings(assignments) | given
