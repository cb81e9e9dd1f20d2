"""Where a detected object is, from the depth of its own pixels.

With no mask, there is only the box. That also holds the support behind the object, which shows through a nut,
and whatever hides a part of it. So the support's plane is fitted around the box, what stands before it is
split at depth steps, and the surfaces that stay inside the box are the object.
"""

import cv2
import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.detector.inference.proposals import Proposal

_WINDOW_PX = 64  # larger boxes are subsampled to about this
_STEP_FOOTPRINTS = 5  # a jump between neighbours, in pixel widths, that parts two surfaces
_PLANE_TRIALS = 48
_LEAST_READINGS = 0.1  # of a mask
NOWHERE = np.full(3, np.nan)


def locate(proposal: Proposal, depth_mm: np.ndarray, camera: Camera) -> np.ndarray:
    """A point amid the object's visible surface, in the camera frame, in mm; NaN if it has no depth."""
    x0, y0, x1, y1 = proposal.box_xyxy
    side = max(x1 - x0, y1 - y0)
    step, margin = int(side // _WINDOW_PX) + 1, max(0.2 * side, 4)
    rows = np.arange(max(int(y0 - margin), 0), min(int(y1 + margin) + 1, depth_mm.shape[0]), step)
    columns = np.arange(max(int(x0 - margin), 0), min(int(x1 + margin) + 1, depth_mm.shape[1]), step)
    z = depth_mm[np.ix_(rows, columns)].astype(np.float64)
    u, v = np.meshgrid(columns, rows)
    beyond = np.maximum(np.maximum(x0 - u - 0.5, u + 0.5 - x1), np.maximum(y0 - v - 0.5, v + 0.5 - y1))
    rays = camera.rays_at(u, v)
    if proposal.mask is None:
        own = _own_pixels(z, rays, beyond <= 0, beyond > margin / 3, step / camera.fx)
        if not own.any():
            return NOWHERE
        # These pixels are a guess, so their mean is safer than any one of them, unless it lies in a hole.
        on_part = _largest_piece(own)[tuple(np.rint(np.argwhere(own).mean(0)).astype(int))]
        return np.median(z[own]) * rays[own].mean(0) if on_part else point_on(z, rays, own)
    own = proposal.likelihood_at(u.astype(np.float32), v.astype(np.float32)) > 0.5
    return point_on(z, rays, own) if np.count_nonzero(z[own]) > _LEAST_READINGS * own.sum() else NOWHERE


def point_on(z: np.ndarray, rays: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The point of the largest piece of `own` that is nearest its middle, and well inside its outline."""
    own = _largest_piece(own & (z > 0))
    inset = cv2.distanceTransform(np.pad(own, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    rows, columns = np.nonzero(inset >= 0.7 * inset.max())
    middle = np.argwhere(own).mean(0)
    apart = np.hypot(rows - middle[0], columns - middle[1])
    y, x = rows[apart.argmin()], columns[apart.argmin()]
    ray = rays[own].mean(0, float) if apart.min() < 0.75 else rays[y, x].astype(float)  # finer than a pixel
    around = np.s_[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3]
    return np.median(z[around][inset[around] > 0]) * ray


def _largest_piece(pixels: np.ndarray) -> np.ndarray:
    _, labels = cv2.connectedComponents(pixels.view(np.uint8))
    return labels == np.bincount(labels[pixels]).argmax()


def _own_pixels(
    z: np.ndarray, rays: np.ndarray, inside: np.ndarray, around: np.ndarray, pixel_angle: float
) -> np.ndarray:
    valid = z > 0
    if not (valid & inside).any():
        return valid & inside
    raised = valid & _before_support(z, rays / (pixel_angle, pixel_angle, 1), valid & around)
    own = _surfaces_within(raised, z, inside, around, pixel_angle)
    holes = (inside & ~valid).sum()
    if own.sum() >= max(0.04 * inside.sum(), 0.15 * holes):
        return own
    # An object that gives no readings, being dark or shiny, leaves a hole, and the rest is not the object.
    unexplained = holes > 0.04 * inside.sum() and holes / inside.sum() > 2 * (around & ~valid).sum() / max(
        around.sum(), 1
    )
    if holes > 0.5 * inside.sum() or (unexplained and (raised & inside).sum() < holes):
        return np.zeros_like(valid)
    if (raised & inside).sum() >= 0.1 * inside.sum():  # it touches its neighbours with no step between
        return raised & inside
    return valid & inside  # it is flatter than the depth can tell


def _before_support(z: np.ndarray, design: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Pixels nearer than the plane that most of those `around` lie on.

    A plane's 1 / z is linear in `design`, each pixel's ray with x and y in pixels.
    """
    if around.sum() < 8:
        return np.ones_like(around)
    inverse_depth = 1 / np.maximum(z, 1e-9)
    points, values = design[around], inverse_depth[around]
    triples = np.random.default_rng(0).integers(len(points), size=(_PLANE_TRIALS, 3))
    triples = triples[np.abs(np.linalg.det(points[triples])) > 0.5]
    if not len(triples):
        return np.ones_like(around)
    planes = np.linalg.solve(points[triples], values[triples, None])[..., 0]
    some = slice(None, None, len(points) // 256 + 1)
    plane = planes[np.median(np.abs(planes @ points[some].T - values[some]), axis=1).argmin()]
    misfit = np.abs(points @ plane - values)
    on_plane = misfit <= 3 * np.median(misfit) + 1e-12
    plane = np.linalg.lstsq(points[on_plane], values[on_plane])[0]
    deviation = 1.48 * np.median(np.abs(points @ plane - values))
    rounding = 0.75 * np.median(values) ** 2  # depth comes in whole millimetres
    return inverse_depth - design @ plane > max(3 * deviation, rounding)


def _surfaces_within(
    raised: np.ndarray, z: np.ndarray, inside: np.ndarray, around: np.ndarray, pixel_angle: float
) -> np.ndarray:
    """The parts of `raised`, cut at depth steps, that do not run on into the pixels `around`."""
    height, width = z.shape
    limit = np.maximum(z * (_STEP_FOOTPRINTS * pixel_angle), 1.5)
    # Pixels at the even places of a finer grid, and the links between them at the odd ones.
    linked = np.zeros((2 * height - 1, 2 * width - 1), np.uint8)
    linked[::2, ::2] = raised
    linked[1::2, ::2] = raised[1:] & raised[:-1] & (np.abs(np.diff(z, axis=0)) < limit[1:])
    linked[::2, 1::2] = raised[:, 1:] & raised[:, :-1] & (np.abs(np.diff(z, axis=1)) < limit[:, 1:])
    count, labels = cv2.connectedComponents(linked, connectivity=4)
    surface = labels[::2, ::2].astype(np.intp)
    within, outside = (np.bincount(surface[where], minlength=count) for where in (inside, around))
    return raised & inside & (outside <= 0.1 * within)[surface]
