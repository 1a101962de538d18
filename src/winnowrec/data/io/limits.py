"""The largest tables that are read. Anything past these is refused before it is parsed."""

from winnowrec.core.errors import TooLargeError

LIMITS = {
    "bytes": 8 * 2**30,  # after gunzip
    "rows": 100_000_000,
    "columns": 1_000,
    "bytes in a line": 2**20,
    "bytes in an id": 1_000,
}


def check_limit(where: str, what: str, amount: int) -> None:
    """Refuse `amount` if it is past the limit on `what`."""
    if amount > LIMITS[what]:
        raise TooLargeError(f"{where}: more than the limit of {LIMITS[what]:,} {what}.")
