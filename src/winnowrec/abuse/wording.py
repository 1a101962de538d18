"""Numbers as they appear in evidence."""

import math

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """A length of time, rounded up to a whole number of the largest unit that it fills."""
    name, size = next((unit for unit in _UNITS if seconds >= unit[1]), _UNITS[-1])
    return counted(max(math.ceil(seconds / size), 1), name)


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"
