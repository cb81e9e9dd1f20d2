"""BOP: `SPLIT/SCENE/` folders of frames with 6D poses, beside a `models/` folder of meshes in mm.

A BOP box is `[x, y, w, h]` with w = xmax - xmin, one less than its pixels. An object's class is its mesh's
stem, such as `obj_000006`, unless `models_info.json` gives it a `class`, as `write` does.
"""

from rgbd_data.formats.bop.reader import read
from rgbd_data.formats.bop.writer import write

__all__ = ["read", "write"]
