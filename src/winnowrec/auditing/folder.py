"""The files of an audit's folder, which holds one audit at a time."""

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
        SettingsError: A file would replace an input, or a table that no audit wrote.
    """
    paths = {stem: Path(folder, name) for stem, name in file_names(data).items()}
    for stem, path in paths.items():
        check_output(path)
        if _is_input(path, data):
            raise SettingsError(f"The audit would overwrite its input {path}. Name another folder.")
        if stem in _HEADERS and path.exists() and not _is_audited(path):
            raise SettingsError(
                f"The audit would overwrite {path}, which no audit wrote. Name another folder."
            )
    return paths


def stale_files(folder: PathLike, data: Dataset) -> list[Path]:
    """The files of an earlier audit that an audit of `data` would not replace."""
    earlier = []
    for table, scores in (("events", "interactions.csv"), ("social", "social.csv")):
        if _is_audited(Path(folder, scores)):
            earlier += [scores, *(f"cleaned-{table}.{form}" for form in {"csv", *_TYPED.values()})]
    paths = (Path(folder, name) for name in earlier if name not in file_names(data).values())
    return [path for path in paths if path.is_file() and not _is_input(path, data)]


def _is_input(path: Path, data: Dataset) -> bool:
    return path.exists() and any(p.exists() and path.samefile(p) for p in data.files.values())


def _is_audited(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _HEADERS[path.stem].encode() in file.read(64)
