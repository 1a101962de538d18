"""The files of an audit's folder, which holds one audit at a time."""

import re
from pathlib import Path

from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike, check_output
from winnowrec.data import Dataset
from winnowrec.data.io.sources import suffix_of

_TYPED = {"parquet": "parquet", "pq": "parquet", "jsonl": "jsonl", "ndjson": "jsonl"}
# How each table starts. That tells an earlier audit's file from the user's own file of that name.
_HEADERS = {
    "interactions": "row,user,item,score,suspect,",
    "social": "row,user,friend,score,suspect,",
    "users": "user,interactions,suspects,",
    "items": "item,interactions,suspects,",
    "groups": "group,kind,size,",
    "faults": "table,row,user,target,",
}


def file_names(data: Dataset) -> dict[str, str]:
    """The names of the files that an audit of `data` writes, by stem."""
    social = data.ties is not None
    names = {stem: f"{stem}.csv" for stem in _HEADERS if social or stem != "social"}
    for table in ("events", "social")[: 1 + social]:
        form = _TYPED.get(suffix_of(data.files[table]), "csv") if table in data.files else "csv"
        names[f"cleaned-{table}"] = f"cleaned-{table}.{form}"
    return names | {"report": "report.html"}


def check_folder(folder: PathLike, data: Dataset) -> dict[str, Path]:
    """Check, before the work starts, that an audit of `data` can be saved in `folder`.

    Args:
        folder: A new folder, or one that may hold an earlier audit and unrelated files.
        data: The data set to be audited.

    Returns:
        The paths that `Audit.save` will write, by stem.

    Raises:
        SettingsError: A file would replace an input, or a file that no audit wrote.
    """
    paths = {stem: Path(folder, name) for stem, name in file_names(data).items()}
    earlier = _earlier_files(Path(folder))
    for path in paths.values():
        check_output(path)
        if _is_input(path, data):
            raise SettingsError(f"The audit would overwrite its input {path}. Name another folder.")
        if path.exists() and path not in earlier:
            raise SettingsError(
                f"The audit would overwrite {path}, which no audit wrote. Name another folder."
            )
    return paths


def stale_files(folder: PathLike, data: Dataset) -> list[Path]:
    """The files of an earlier audit that an audit of `data` would not replace."""
    names = file_names(data).values()
    earlier = _earlier_files(Path(folder))
    return [path for path in earlier if path.name not in names and not _is_input(path, data)]


def holds_audit(folder: PathLike) -> bool:
    return Path(folder, "users.csv") in _earlier_files(Path(folder))


def _is_input(path: Path, data: Dataset) -> bool:
    return path.exists() and any(p.exists() and path.samefile(p) for p in data.files.values())


def _earlier_files(folder: Path) -> list[Path]:
    """The tables that start as an audit's do, its report, and the cleaned tables named there."""
    names = [f"{s}.csv" for s in _HEADERS if _HEADERS[s].encode() in _read(folder / f"{s}.csv", 64)]
    if b"<title>Data audit" in (report := _read(folder / "report.html")):
        cleaned = set(re.findall(rb'<a href="(cleaned-\w+\.\w+)">', report))
        names += ["report.html", *map(bytes.decode, cleaned)]
    return [folder / name for name in names]


def _read(path: Path, size: int = -1) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)
