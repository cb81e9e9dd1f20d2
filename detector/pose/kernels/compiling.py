"""How the fitter's loops are compiled and cached."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from rgbd_data.geometry import depth_image, raster, rotations, vectors
from rgbd_data.runtime.numba_cache import tied_to

_CALLED = depth_image.__file__, raster.__file__, rotations.__file__, vectors.__file__
_tied = tied_to([*sorted(Path(__file__).parent.glob("*.py")), *_CALLED])


def kernel(function: Callable[..., Any]) -> Any:
    return numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")(_tied(function))


def is_cached(compiled: Any) -> bool:
    """Whether a kernel can run with no compiling."""
    return any(Path(compiled.stats.cache_path).glob(f"*.{compiled.py_func.__qualname__}-*.nbi"))
