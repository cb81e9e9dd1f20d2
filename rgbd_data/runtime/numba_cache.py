"""Numba's cache watches only a kernel's own file. A name can make it notice the files that a kernel calls."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any


def tied_to(files: Iterable[str | Path]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator, to go under Numba's, that ends a function's name with the hash of `files`."""
    digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()[:12]

    def tie(function: Callable[..., Any]) -> Callable[..., Any]:
        function.__qualname__ += "_" + digest
        return function

    return tie
