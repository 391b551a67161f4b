"""Filler for one run: equal strings get equal filler, and different ones different filler.

A stand-in depends only on the form of its original (a date, a numeral, text of some length) and on how many others of
that form came before it. It has that form itself, which is why shaping twice changes nothing.
"""

import re
from collections import defaultdict
from datetime import date, timedelta
from decimal import Decimal

_FIRST_DAY = date(2099, 1, 1)  # so that no token in a shape has expired
_DAYS = 300_000
_CLOCK = r"(?:T\d{6}Z?|[T ]\d\d:\d\d(?::\d\d(?:[.,]\d{1,9})?)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
_YEAR = r"(?:1[89]|2\d)\d\d"
_SHORT_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_LONG_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_MONTH, _DAY = "(?:0[1-9]|1[0-2])", "(?:0[1-9]|[12][0-9]|3[01])"
_DATES = {
    re.compile(f"{pattern}({_CLOCK}(?: GMT)?)", re.ASCII): form
    for pattern, form in {
        rf"\d\d\d\d-{_MONTH}-{_DAY}": "%Y-%m-%d",
        f"{_YEAR}-{_MONTH}": "%Y-01",
        f"{_YEAR}/{_MONTH}/{_DAY}": "%Y/%m/%d",
        f"{_YEAR}{_MONTH}{_DAY}": "%Y%m%d",
        rf"\d\d?/\d\d?/{_YEAR}": "01/01/%Y",
        rf"\d\d?\.\d\d?\.{_YEAR}": "01.01.%Y",
        rf"\d\d?-\d\d?-{_YEAR}": "01-01-%Y",
        rf"\d\d? {_LONG_MONTH} {_YEAR}": "01 January %Y",
        rf"\d\d? {_SHORT_MONTH} {_YEAR}": "01 Jan %Y",
        rf"{_LONG_MONTH} \d\d?, {_YEAR}": "January 01, %Y",
        rf"{_SHORT_MONTH} \d\d?, {_YEAR}": "Jan 01, %Y",
        rf"[A-Z][a-z][a-z], \d\d {_SHORT_MONTH} {_YEAR}": "{weekday}, 01 Jan %Y",
    }.items()
}
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_TIME = re.compile(r"\d\d:[0-5]\d(?::[0-5]\d)?", re.ASCII)
_NUMERAL = re.compile(r"[-+]?[$€£]?\d+(?:,\d{3})*(?:\.\d+)?%?", re.ASCII)
_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_DIGIT = re.compile("[0-9]")
_LONGEST_FORM = 48
# Text whose readers check how it starts or ends, and what its filler starts and ends with.
_AFFIXES = (
    (re.compile(r"[a-z][a-z0-9+]*+://\S*+"), "https://x.test/", ""),
    (re.compile(r"[\w.+-]++@[\w-]++(?:\.[\w-]++)++"), "", "@example.com"),
    (re.compile(r"[\w+/-]{6,}+=="), "", "A=="),
    (re.compile(r"[\w+/-]{7,}+="), "", "A="),
    (re.compile(r'\{\s*+".*', re.DOTALL), '{"', ""),  # JSON that was cut short, which SDKs read as far as it goes
)


def number(value: int | Decimal) -> int | Decimal:
    """A number of the same sign and form: whole, whole with a point, or a fraction."""
    sign = (value > 0) - (value < 0)
    if isinstance(value, int):
        return sign
    if value == value.to_integral_value():
        return Decimal(f"{sign}.0")
    return Decimal("-0.9" if sign < 0 else "0.9")


class StandIns:
    def __init__(self) -> None:
        self._seen: defaultdict[object, dict[int, int]] = defaultdict(dict)

    def text(self, text: str, *, unique: bool = False) -> str:
        """Filler of the same length. A `unique` one is longer where no filler of that length is left."""
        if not text or (text.isspace() and not unique):
            return " " * len(text)
        if len(text) <= _LONGEST_FORM and _DIGIT.search(text) and (formed := self._formed(text)):
            return formed
        for pattern, start, end in _AFFIXES:
            if pattern.fullmatch(text):
                return start + self._filler(text, len(text) - len(start + end), start + end, unique=True) + end
        return self._filler(text, len(text), "", unique)

    def identifier(self, value: int) -> int:
        """The stand-in for a numeric id, which is the one that the same id gets in a string."""
        return int(self.text(str(value))) if abs(value) < 10**40 else int(number(value))

    def _count(self, form: object, text: str) -> int:
        # Python's own hash spares holding every string of a long run. It never leaves this object.
        seen = self._seen[form]
        return seen.setdefault(hash(text), len(seen))

    def _filler(self, text: str, length: int, affixes: str, unique: bool) -> str:
        length = max(length, 1)
        while len(serial := str(self._count((length, affixes), text) + 1)) > length - 2:
            if not unique:
                return "x" * length
            length += 1
        return serial.rjust(length, "x")

    def _formed(self, text: str) -> str | None:
        for pattern, form in _DATES.items():
            if found := pattern.fullmatch(text):
                clock = _DIGIT.sub("0", found[1]).replace("-", "+")
                count = self._count((form, clock), text)
                if "%d" in form:
                    day = _FIRST_DAY + timedelta(count % _DAYS)
                else:
                    day = _FIRST_DAY.replace(year=_FIRST_DAY.year + count % 900)
                return day.strftime(form).format(weekday=_WEEKDAYS[day.weekday()]) + clock
        if _UUID.fullmatch(text):
            return f"00000000-0000-4000-8000-{self._count(_UUID, text) + 1:012}"
        if _TIME.fullmatch(text):
            hours, minutes = divmod(self._count((_TIME, len(text)), text) % 1440, 60)
            return f"{hours:02}:{minutes:02}:00"[: len(text)]
        if _NUMERAL.fullmatch(text):
            form = _DIGIT.sub("0", text)
            if form == text:
                return form
            size = form.count("0")
            digits = iter(f"{(10 ** (size - 1) - 1 + self._count(form, text)) % (10**size - 1) + 1:0{size}}")
            return _DIGIT.sub(lambda _: next(digits), form)
        return None
