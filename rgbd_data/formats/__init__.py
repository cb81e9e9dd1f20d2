"""Other tools' formats: one module each, found through `FORMATS` and `EXPORTS`.

Each in `FORMATS` has `read(source: Source) -> Contents`; both types are in `rgbd_data.formats.source`.

- `source.path` is the file or folder that the user named. Read each item inside
  `with source.skipping(path):`, which lists a broken one with its cause and goes on. An `InputError` raised
  outside that block stops the import.
- `Contents.samples` yields `Sample`s, in the same order every time, that point at the source's own files.
  Size, boxes, depth and `camera` are those of the upright picture. Boxes may overhang, and are clipped.
  `id` is the source's number for the picture, or 0. `Contents.classes` has the ids of the classes that the
  source declares; other labels are numbered after them.
- A sample with its own depth sets `depth_path`, `depth_kind` and, where known, `camera`. If that file is no
  16-bit picture in mm, use `ScaledSample`, or subclass `Sample` and override `depth()`. If the colour picture
  is not a file of its own, subclass `EmbeddedSample` and override `rgb_file()`. Samples are pickled and read
  from several threads, so they hold no open files, and pixels only as the bytes of a picture file.

Each in `EXPORTS` has `write(target: Target) -> None`, from `rgbd_data.formats.target`. It fills
`target.folder`, and counts with `target.note` what it has to leave out. Pictures that it leaves out, it
takes from `target.samples`.
"""

import importlib
from types import ModuleType

FORMATS = {
    "bop": "BOP scenes",
    "coco": "COCO JSON",
    "labelme": "labelme JSON or MIT LabelMe XML",
    "nyu": "NYU Depth v2",
    "rgbd": "colour and depth frames",
    "sunrgbd": "SUN RGB-D",
    "voc": "Pascal VOC XML",
    "yolo": "YOLO text files",
    "yolo-rgbd": "YOLO text files for four-channel TIFFs",
}
EXPORTS = {
    "bop": "BOP scenes, with meshes, poses, depth and both masks",
    "labelme": "labelme JSON beside each photo",
    "voc": "Pascal VOC XML, in the layout of its development kit",
    "yolo": "YOLO text files and an Ultralytics data.yaml",
    "yolo-obb": "YOLO oriented boxes, each the least rectangle around a mask",
    "yolo-rgbd": "YOLO text files and TIFFs with depth as a fourth channel",
    "yolo-seg": "YOLO outlines for instance segmentation",
}
_MODULES = {
    "yolo-obb": "yolo.obb",
    "yolo-rgbd": "yolo_rgbd",
    "yolo-seg": "yolo.seg",
}  # else the format's name


def format_module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{_MODULES.get(name, name)}")
