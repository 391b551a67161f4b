"""Reads a page without a browser."""

from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self._elements, self._open = [], []
        self.feed((source if isinstance(source, bytes) else source.read_bytes()).decode())

    def texts(self, classes):
        """Of each element that has all these classes."""
        return ["".join(text).strip() for own, text in self._elements if own >= set(classes.split())]

    def handle_starttag(self, tag, attributes):
        if tag not in ("meta", "link", "input"):
            self._elements.append((set(dict(attributes).get("class", "").split()), []))
            self._open.append(self._elements[-1][1])

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for text in self._open:
            text.append(data)
