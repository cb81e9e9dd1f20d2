"""Labelled RGB-D pictures from CAD files. `pipeline.py` calls the stages in order.

`generate` and `train_compositor` are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rgbd_data.synth.run import Summary, generate
    from rgbd_data.synth.stgan.training import train_compositor

__all__ = ["Summary", "generate", "train_compositor"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".stgan.training" if name == "train_compositor" else ".run", __name__), name)
