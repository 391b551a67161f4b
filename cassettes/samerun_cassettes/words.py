"""Words for reports: counts, lists, and long texts made short."""

from collections.abc import Iterable, Sequence


def shared_start(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(numbers: Sequence[int], most: int) -> str:
    shown = ", ".join(map(str, numbers[:most]))
    return f"{shown}, ..." if len(numbers) > most else shown


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most * 2 // 3]}…{text[-(most // 3) :]}"


def listed(names: Iterable[str], most: int = 5) -> str:
    """The first few of the names, each once."""
    unique = list(dict.fromkeys(names))
    named, more = ", ".join(unique[:most]), len(unique) - most
    return f"{named} and {more} more" if more > 0 else named
