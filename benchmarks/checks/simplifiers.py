"""Faces that our simplifier, meshoptimizer and fast-simplification need to stay within a Hausdorff distance.

    python -m benchmarks.checks.simplifiers CAD [CAD ...]

Each library gets the coarsest of its settings, found by bisection, that passes our check. Unlike ours,
neither is asked to keep colours or texture seams. Parts of under 2,000 faces or over 400 mm are left out.
"""

import sys
from collections.abc import Callable

import fast_simplification
import meshoptimizer
import numpy as np

from rgbd_data.geometry.simplification.hausdorff import hausdorff_bound
from rgbd_data.geometry.simplification.proximity import build_tree
from rgbd_data.geometry.surface import Surface, clean_surface
from rgbd_data.synth.cad import load_parts

LIMITS_MM, BISECTIONS = (0.25, 1), 7
Triangles = tuple[np.ndarray, np.ndarray]


def by_meshoptimizer(surface: Surface, limit_mm: float, boldness: float) -> Triangles:
    error = 2 * limit_mm * 100 ** (boldness - 1) / np.ptp(surface.points, axis=0).max()
    kept, indices = np.zeros(surface.faces.size, np.uint32), surface.faces.ravel().astype(np.uint32)
    points = surface.points.astype(np.float32)
    count = meshoptimizer.simplify(kept, indices, points, target_index_count=0, target_error=error)
    return surface.points, kept[:count].reshape(-1, 3)


def by_fast_simplification(surface: Surface, limit_mm: float, boldness: float) -> Triangles:
    count = max(round(len(surface.faces) * 300**-boldness), 4)
    return fast_simplification.simplify(surface.points, surface.faces, target_count=count)


def fewest_faces(
    simplify: Callable[[Surface, float, float], Triangles], surface: Surface, limit_mm: float
) -> int:
    original, fewest, low, high = build_tree(surface.points, surface.faces), len(surface.faces), 0.0, 1.0
    for _ in range(BISECTIONS):
        points, faces = simplify(surface, limit_mm, middle := (low + high) / 2)
        arrays = np.ascontiguousarray(points, float), np.ascontiguousarray(faces, np.int32)
        if len(faces) and hausdorff_bound(original, build_tree(*arrays), 0.99 * limit_mm) <= limit_mm:
            fewest, low = min(fewest, len(faces)), middle
        else:
            high = middle
    return fewest


def main(*folders: str) -> None:
    parts = [part for folder in folders for part in load_parts(folder)]
    parts = [part for part in parts if len(part.levels[0].faces) >= 2000 and part.extents_mm.max() <= 400]
    for limit_mm in LIMITS_MM:
        ratios = []
        for part in parts:
            surface = clean_surface(part.levels[0].vertices.astype(float), part.levels[0].faces)
            ours = min(len(level.faces) for level in part.levels if level.error_mm <= limit_mm)
            libraries = by_meshoptimizer, by_fast_simplification
            ratios.append([fewest_faces(library, surface, limit_mm) / ours for library in libraries])
        for name, column in zip(("meshoptimizer", "fast-simplification"), np.transpose(ratios), strict=True):
            print(
                f"Within {limit_mm} mm, on {len(parts)} parts, {name} needs {np.median(column):.1f} times "
                f"our faces (from {column.min():.1f} to {column.max():.1f})"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
