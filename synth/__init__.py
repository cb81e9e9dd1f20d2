"""Labelled RGB-D pictures from CAD files. `pipeline.py` calls the stages in order.

The public names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rgbd_data.synth.jobs.compositor import train_compositor
    from rgbd_data.synth.jobs.run import generate
    from rgbd_data.synth.jobs.stream import SampleStream

__all__ = ["SampleStream", "generate", "train_compositor"]
_HOMES = {"SampleStream": ".jobs.stream", "generate": ".jobs.run", "train_compositor": ".jobs.compositor"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(_HOMES[name], __name__), name)
