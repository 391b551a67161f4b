"""Text that the caller and the origin share, so that the caller can check every answer."""

import json
import mmap
import random
import re
import zlib

_WORDS = 4_000_000  # well past zstd's window, so a text seldom repeats within it


def write(path):
    """Words drawn at random from Python's manual. They compress less well than real prose."""
    from pydoc_data.topics import topics

    words = re.findall(r"[A-Za-z]{2,}", " ".join(topics.values()))
    path.write_text(" ".join(random.Random(0).choices(words, k=_WORDS)))


class Prose:
    def __init__(self, path):
        with open(path, "rb") as file:
            self._text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)

    def passage(self, seed, size, unit):
        """So many `bytes` or `words`. The seed decides which."""
        length = size if unit == "bytes" else 30 * size
        start = zlib.crc32(seed.encode()) % (len(self._text) - length)
        text = self._text[start : start + length].decode()
        return text if unit == "bytes" else " ".join(text.split()[1 : size + 1])

    def reply(self, question, size, unit):
        return {
            "id": f"msg_{zlib.crc32(question.encode()):08x}",
            "type": "message",
            "role": "assistant",
            "content": [{"type": "text", "text": self.passage(question, size, unit)}],
            "stop_reason": "end_turn",
        }

    def answer(self, method, url, body):
        asked = json.loads(body)
        return 200, self.reply(asked["messages"][-1]["content"], **asked["metadata"])
