"""How the renderer's loops are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import Compiler

from rgbd_data.geometry import raster, vectors

_FILES = [*sorted(Path(__file__).parent.glob("*.py")), Path(raster.__file__), Path(vectors.__file__)]
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, _FILES)))


class _NoAliasCompiler(Compiler):
    """Promises LLVM that no two arrays overlap. Without that, no loop with a texture look-up vectorises."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def tied_to_sources(function: Callable[..., None]) -> Callable[..., None]:
    """Numba's cache watches only a kernel's own file. This name makes it notice the files that it calls."""
    function.__qualname__ += "_" + _SOURCES.hexdigest()[:12]
    return function


def cpu_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a loop that allocates nothing, and whose arrays never overlap."""
    options: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
    return numba.njit(cache=True, nogil=True, pipeline_class=_NoAliasCompiler, **options)(
        tied_to_sources(function)
    )
