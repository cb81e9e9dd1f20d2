"""Reading a large JSON object piece by piece. Unlike ijson, this takes the NaN that Python writes."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from rgbd_data.errors import InputError
from rgbd_data.runtime.limits import MAX_JSON_RECORD_BYTES, MB

_CHUNK = 1 << 18
_NEXT = re.compile(r"\s*(\S?)")
_DECODER = json.JSONDecoder()


def list_items(path: Path) -> Iterator[tuple[str, Any]]:
    """Each item of each list in the file's top-level object, with the list's key. Other values are passed."""
    with path.open(encoding="utf-8-sig") as file:
        text = _Text(file)
        try:
            for _ in text.members("{", "}"):
                key = text.value()
                text.expect(":")
                if text.peek() == "[":
                    yield from ((key, text.value()) for _ in text.members("[", "]"))
                else:
                    text.value()
        except ValueError as error:
            raise InputError(
                f"{path}: cannot be parsed as a JSON object: {getattr(error, 'msg', error)}"
            ) from error


class _Text:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            found = _NEXT.match(self._text, self._at)
            assert found
            self._at = found.start(1)
            if found[1] or not self._read_more():
                return found[1]

    def expect(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise ValueError(f"expected '{mark}' but found {repr(found) if found else 'the end of the file'}")
        self._at += 1

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an object or list, for the caller to read it."""
        self.expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self.expect(",")
        self.expect(closing)

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_more():
                    raise
            else:  # a number that ends near the end of the text may go on: 1.5e-3
                if end + 2 < len(self._text) or not self._read_more():
                    self._at = end
                    return value

    def _read_more(self) -> bool:
        if len(self._text) - self._at > MAX_JSON_RECORD_BYTES:
            raise ValueError(f"a record is malformed, or past the limit of {MAX_JSON_RECORD_BYTES // MB} MB")
        more = self._file.read(max(_CHUNK, len(self._text) - self._at))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
