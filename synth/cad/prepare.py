"""The steps from one CAD file to a part."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from trimesh.remesh import subdivide

from rgbd_data.errors import InputError
from rgbd_data.geometry.simplification.levels import build_levels
from rgbd_data.geometry.stable_poses import set_down_probability, stable_poses
from rgbd_data.geometry.surface import Surface, clean_surface
from rgbd_data.geometry.symmetries import Symmetries, find_symmetries
from rgbd_data.runtime.files import replacing
from rgbd_data.synth.cad.cache import CacheEntry
from rgbd_data.synth.cad.colours import merge_submeshes, texture_colours
from rgbd_data.synth.cad.file import CadFile
from rgbd_data.synth.cad.part import Part
from rgbd_data.synth.cad.read import parse_file
from rgbd_data.synth.cad.units import MM_PER_UNIT, describe, guess_unit

_SIZE_LIMITS_MM = (1e-3, 1e7)
_TEXTURE_FACES = 10_000


def prepare_part(entry: CacheEntry) -> tuple[Part, list[str]]:
    """Build a part, store it in the cache, and return it with its warnings."""
    cad, settings = entry.cad, entry.cad.settings
    model = parse_file(cad)
    merged = merge_submeshes(model.submeshes, settings.colour, model.incomplete)
    try:
        surface = clean_surface(merged.vertices, merged.faces, merged.colours, merged.uv)
    except ValueError as error:
        raise InputError(f"{cad.path}: {error}") from error

    low, high = surface.points.min(0), surface.points.max(0)
    to_mm, unit_source = _scale(cad, model.declared_mm, float((high - low).max()))
    centre_mm, extents_mm = (low + high) / 2 * to_mm, (high - low) * to_mm
    if not _SIZE_LIMITS_MM[0] <= extents_mm.max() <= _SIZE_LIMITS_MM[1]:
        raise InputError(
            f"{cad.path}: comes out {extents_mm.max():.3g} mm long; set its length_mm in parts.toml"
        )
    surface = replace(surface, points=surface.points * to_mm - centre_mm)
    rest_up, rest_probability = (
        (np.array([settings.up]), np.ones(1)) if settings.up else stable_poses(surface)
    )

    digest = entry.digest(model.references)
    part = Part(
        label=cad.label,
        model=cad.model,
        digest=digest,
        to_mm=to_mm,
        unit_source=unit_source,
        centre_mm=centre_mm,
        extents_mm=extents_mm,
        levels=build_levels(surface),
        texture=merged.texture,
        coloured=merged.coloured,
        usual_colour=merged.usual_colour,
        material=settings.material,
        rest_up=rest_up,
        rest_probability=rest_probability,
        set_down_probability=set_down_probability(surface, rest_up, rest_probability),
        symmetries=_symmetries(surface, centre_mm, merged.texture),
        mesh_file=entry.mesh_file(digest),
    )
    _write_ply(part.mesh_file, surface, centre_mm, merged.texture)
    entry.write(part, model.warnings, model.references)
    return part, model.warnings


def _scale(cad: CadFile, declared_mm: float | None, longest_side: float) -> tuple[float, str]:
    """Millimetres per file unit, and where that came from. The first rule that applies wins."""
    settings, suffix = cad.settings, cad.path.suffix.lower()
    if settings.length_mm:
        return settings.length_mm / longest_side, "length (parts.toml)"
    if suffix in (".step", ".stp"):  # OpenCASCADE has already turned the file's unit into metres
        return MM_PER_UNIT["m"], "STEP (declared)"
    if settings.unit:
        return MM_PER_UNIT[settings.unit], f"{settings.unit} (parts.toml)"
    if declared_mm:
        return declared_mm, f"{describe(declared_mm)} (declared)"
    if cad.is_bop:
        return 1.0, "mm (BOP)"
    is_gltf = suffix in (".glb", ".gltf")
    if cad.units and not is_gltf:
        return MM_PER_UNIT[cad.units], f"{cad.units} (--units)"
    unit = guess_unit(longest_side, usually_metres=is_gltf or suffix == ".dae")
    if unit is None:
        sizes = ", ".join(
            f"{longest_side * MM_PER_UNIT[name]:,.4g} mm in {name}" for name in ("mm", "cm", "inch", "m")
        )
        raise InputError(
            f"{cad.path}: states no unit, and is {longest_side:.3g} units long, which would be {sizes}; "
            "give --units, or set its unit in parts.toml"
        )
    return MM_PER_UNIT[unit], f"{unit} ({'glTF' if is_gltf and unit == 'm' else 'guessed'})"


def _wedge_points(surface: Surface, centre_mm: np.ndarray) -> np.ndarray:
    """Where each wedge lies, about the file's own origin."""
    points = np.empty((len(surface.colours), 3))
    points[surface.wedges] = (surface.points + centre_mm)[surface.faces]
    return points


def _symmetries(surface: Surface, centre_mm: np.ndarray, texture: np.ndarray | None) -> Symmetries:
    """Large faces are divided first, so that colours at the vertices show the texture on them."""
    points, faces, colours, uv = (
        _wedge_points(surface, centre_mm),
        surface.wedges,
        surface.colours,
        surface.uv,
    )
    while texture is not None and len(faces) < _TEXTURE_FACES:
        rows, faces = subdivide(np.column_stack([points, colours, uv]), faces)
        points, colours, uv = np.split(rows, [3, 6], axis=1)
    return find_symmetries(points, faces, texture_colours(colours, uv, texture))


def _write_ply(path: Path, surface: Surface, centre_mm: np.ndarray, texture: np.ndarray | None) -> None:
    """Binary PLY about the file's own origin, with the texture sampled at the vertices."""
    vertices = np.empty(len(surface.colours), [("point", "<f4", 3), ("colour", "u1", 3)])
    vertices["point"] = _wedge_points(surface, centre_mm)
    vertices["colour"] = texture_colours(surface.colours, surface.uv, texture)
    faces = np.empty(len(surface.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, surface.wedges
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(vertices)}",
        *(f"property float {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    with replacing(path) as file:
        file.writelines(["\n".join(header).encode(), vertices.tobytes(), faces.tobytes()])
