"""Keeping a library's messages out of standard output, where results go."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def muted_stdout() -> Iterator[None]:
    """Drop what this thread prints. Other threads may be printing results meanwhile."""
    with _ONE_AT_A_TIME, redirect_stdout(_OtherThreads()):
        yield


class _OtherThreads:
    def __init__(self) -> None:
        self._stream, self._muted = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self._muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
