"""Organised point clouds in PCL's `.pcd`, as frames. The intrinsics follow from the points."""

import re
from pathlib import Path

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.captures.frame import FrameOptions, MemoryFrame
from rgbd_data.errors import InputError
from rgbd_data.images import read_rgb
from rgbd_data.runtime.limits import check_pixels

_MISFIT_PX = 0.5


def cloud_frame(path: Path, name: str, photo: Path | None, options: FrameOptions) -> MemoryFrame:
    """`photo` is a picture of the same name, which gives the colour."""
    points = _points(path)
    size, fields = points.shape[::-1], points.dtype.names or ()
    if photo:
        rgb = read_rgb(photo)
    elif field := next((name for name in ("rgb", "rgba") if name in fields), None):
        bgra = np.ascontiguousarray(points[field]).view(np.uint8).reshape(*points.shape, -1)
        rgb = np.ascontiguousarray(bgra[..., 2::-1])
    else:
        raise InputError(f"{path}: its points have no colour, and no picture beside it has its name")
    if rgb.shape != (*points.shape, 3):
        raise InputError("{}: is {} x {} points, but its colour has another size".format(path, *size))
    return MemoryFrame(
        name=name,
        path=path,
        size=(size[0], size[1]),
        camera=_camera(points, path),
        depth_kind="metric",
        mm_per_unit=options.depth_scale,
        colour=rgb,
        values=np.ascontiguousarray(points["z"]),
    )


def _points(path: Path) -> np.ndarray:
    """(H, W) records with x, y and z."""
    from pypcd4 import PointCloud

    with path.open("rb") as file:
        counts = re.findall(rb"(?m)^(?:POINTS|WIDTH|HEIGHT) +(\d{1,18})", file.read(4096))
    check_pixels(path, max(map(int, counts), default=0))
    try:
        cloud = PointCloud.from_path(path)
        points = cloud.pc_data.reshape(cloud.metadata.height, cloud.metadata.width).copy()
        points[["x", "y", "z"]]
    except Exception as error:  # the parser and its decompressor have many kinds
        raise InputError(f"{path}: cannot be read as a point cloud: {str(error)[:200]}") from error
    if min(points.shape) < 2:
        raise InputError(f"{path}: is not organised as a picture; save the cloud with its NaN points kept")
    if (points["z"] < 0).sum() > (points["z"] > 0).sum():  # OpenGL's frame, with y up and z backwards
        points["y"], points["z"] = -points["y"], -points["z"]
    return points


def _camera(points: np.ndarray, path: Path) -> Camera:
    """The pinhole camera that puts each point at its own pixel."""
    known = np.isfinite(points["x"] + points["y"] + points["z"]) & (points["z"] > 0)
    rows, columns = np.nonzero(known)
    lines = []
    for axis, pixels in (("x", columns), ("y", rows)):
        slopes = points[axis][known] / points["z"][known].astype(float)
        design = np.column_stack([slopes, np.ones_like(slopes)])
        line, _, rank, _ = np.linalg.lstsq(design, pixels.astype(float))
        if rank < 2 or line[0] <= 0 or np.median(np.abs(design @ line - pixels)) > _MISFIT_PX:
            raise InputError(f"{path}: its points are not in a pinhole camera's frame; save them unmoved")
        lines.append(line.round(3).tolist())
    (fx, cx), (fy, cy) = lines
    return Camera(fx, fy, cx, cy, points.shape[1], points.shape[0])
