"""How the renderer's loops are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import Compiler

from rgbd_data.geometry import raster, vectors
from rgbd_data.runtime.numba_cache import tied_to

tied_to_sources = tied_to([*sorted(Path(__file__).parent.glob("*.py")), raster.__file__, vectors.__file__])


class _NoAliasCompiler(Compiler):
    """Promises LLVM that no two arrays overlap. Without that, no loop with a texture look-up vectorises."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def cpu_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile a loop that allocates nothing, and whose arrays never overlap."""
    options: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
    return numba.njit(cache=True, nogil=True, pipeline_class=_NoAliasCompiler, **options)(
        tied_to_sources(function)
    )
