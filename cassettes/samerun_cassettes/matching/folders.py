"""The recording's folders, paired with those that the replayed agent sees.

Folders nest, so the longest one at a place counts. A text may also name `/tmp` because its author did, and two folders
may be one on one side only. So swapping is only a first try at a request: `explains` then lets each folder of the
recorded text be any of its partners, or itself. An answer gets the first partner, unless a request has shown otherwise.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from samerun_cassettes.matching.swaps import Field, Swaps, apart, clue, occurrences, spellings
from samerun_cassettes.model import Request
from samerun_cassettes.wire.edits import TextEdit

# Not the tail of another path or of a URL. It may follow an escape, a colour, or a flag such as -I.
_STARTS = re.compile(
    r"(?<![\w./~*})\]\\-])|(?<=file://)|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\s-[A-Za-z])|(?<=[\[;\d]\dm)|(?<=\[m)"
)
_ENDS = re.compile(r"(?![\w-]|\.\w)")
_NEXT_NAME = re.compile(r"/[\w.-]*\w")
_NOT_TEXT = re.compile(rb"[\x00-\x06\x0e-\x1a]")


class FolderPair(NamedTuple):
    recorded: str
    replayed: str
    is_working: bool = False  # the working folder or the workspace, whose recorded path no answer may keep


def _dashed(folder: str) -> str:
    """As Claude Code names a project's folder under ~/.claude/projects."""
    return re.sub("[^A-Za-z0-9]", "-", folder)


def _is_folder_at(text: str, start: int, end: int) -> bool:
    before = text[start - 1 : start]
    if not _ENDS.match(text, end):
        return False
    if text[start] == "-":
        return before == "/"
    is_closing_tag = before == "<" and text[end : end + 1] == ">" and text.count("/", start, end) == 1
    return bool(_STARTS.match(text, start)) and not is_closing_tag


class FolderSwaps(Swaps):
    def __init__(self) -> None:
        super().__init__()
        self.partners: dict[str, list[str]] = {}  # by spelling
        self._in_urls: dict[str, str] = {}

    def add(self, old: str, new: str, *, has_dashes: bool = False) -> None:
        pairs = list(zip(spellings(old), spellings(new), strict=True))
        self._in_urls.setdefault(*pairs[1])
        for one, other in [*pairs, (_dashed(old), _dashed(new))] if has_dashes else pairs:
            if other not in self.partners.setdefault(one, []):
                self.partners[one].append(other)
        if old != new:
            self.clues.add(clue(old))

    def places(self, text: str) -> list[TextEdit]:
        """Each folder in the text, with its spelling there."""
        found = [(*span, old) for old in self.partners for span in occurrences(old, text)]
        return apart(one for one in found if _is_folder_at(text, one[0], one[1]))

    def in_plain(self, text: str, field: Field) -> list[TextEdit]:
        edits = []
        for start, end, old in self.places(text):
            is_url = field.is_url or text.endswith("file://", 0, start)
            new = (is_url and self._in_urls.get(old)) or self.partners[old][0]
            if new != old:
                edits.append((start, end, new))
        return edits

    def data(self, data: bytes) -> bytes:
        """An archive or a protobuf message would not survive a change of length."""
        return data if not self.clues or _NOT_TEXT.search(data) else super().data(data)


def _text_of(request: Request) -> str:
    return f"{request.url} {request.body.decode(errors='replace')}"


class FolderBindings:
    def __init__(self, pairs: Sequence[FolderPair] = ()) -> None:
        """Of pairs that share a folder, the first counts most. `/` begins every path, and is never bound."""
        self._pairs = [pair for pair in pairs if all(re.match("/[^/]", folder) for folder in pair[:2])]
        self.to_replayed, self.to_recorded = FolderSwaps(), FolderSwaps()
        self._seen: set[str] = set()
        for old, new, is_working in self._pairs:
            self.to_replayed.add(old, new, has_dashes=is_working)
            self.to_recorded.add(new, old, has_dashes=is_working)

    @property
    def differ(self) -> bool:
        return bool(self.to_replayed.clues)

    def explains(self, recorded: Any, replayed: Any) -> bool:
        """Whether two texts differ only in folders that are paired."""
        if not (isinstance(recorded, str) and isinstance(replayed, str)):
            return False
        positions, done = {0}, 0  # how far the replayed text may have been read
        for start, end, old in self.to_replayed.places(recorded):
            choices = [recorded[done:start] + folder for folder in (old, *self.to_replayed.partners[old])]
            positions = {at + len(one) for at in positions for one in choices if replayed.startswith(one, at)}
            done = end
        return any(replayed[at:] == recorded[done:] for at in positions)

    def learn(self, recorded: Request, replayed: Request) -> bool:
        """Notes each entry of a folder that a matched request had elsewhere than an answer would. True if any."""
        sent, has_learned = _text_of(replayed), False
        for old, name in self._new_entries(_text_of(recorded)):
            pairs = [pair for pair in self._pairs if pair.recorded == old]
            choices = [pair.replayed for pair in pairs]
            if not any(pair.is_working for pair in pairs):
                choices.append(old)
            for choice in choices:
                if any(_is_folder_at(sent, *span) for span in occurrences(choice + name, sent)):
                    if choice != choices[0]:
                        self.to_replayed.add(old + name, choice + name)
                        has_learned = True
                    break
        return has_learned

    def _new_entries(self, text: str) -> Iterator[tuple[str, str]]:
        for _, end, old in self.to_replayed.places(text):
            if (name := _NEXT_NAME.match(text, end)) and old + name[0] not in self._seen:
                self._seen.add(old + name[0])
                yield old, name[0]
