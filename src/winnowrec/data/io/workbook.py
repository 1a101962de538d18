"""The sheets of an Excel workbook, as comma-separated text."""

import zipfile
from datetime import date
from pathlib import Path

import pyarrow as pa

from winnowrec.core.errors import DataError, NotSupportedError
from winnowrec.data.io.limits import check_limit


def sheets(path: Path) -> dict[str, pa.Buffer]:
    """The visible sheets that hold anything, by name. Line n of each is the sheet's row n."""
    try:
        import openpyxl
    except ImportError:
        raise NotSupportedError(
            f"Reading {path} needs: pip install openpyxl. Or save it as CSV UTF-8."
        ) from None
    found = {}
    try:
        with zipfile.ZipFile(path) as archive:
            check_limit(str(path), "bytes", sum(part.file_size for part in archive.infolist()))
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size
                rows = [_cells(row) for row in sheet.values] * (sheet.sheet_state == "visible")
                if width := max(map(len, rows), default=0):
                    check_limit(str(path), "columns", width)
                    lines = (",".join(row + [""] * (width - len(row))) + "\n" for row in rows)
                    found[sheet.title] = pa.py_buffer("".join(lines).encode())
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise DataError(f"{path} is not a whole Excel workbook: {error}") from None
    return found


def _cells(row: tuple[object, ...]) -> list[str]:
    cells = [_text(value) for value in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return '"' + " ".join(str(value).replace('"', '""').splitlines()) + '"'
