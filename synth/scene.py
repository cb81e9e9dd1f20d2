"""What a renderer is given, and what it gives back.

Lengths are millimetres and vectors are in the camera frame. The records are flat, so that the same
compiled functions read them on the CPU and on CUDA.
"""

from dataclasses import dataclass

import numpy as np

MATERIAL = np.dtype(
    [
        ("palette", "f4", (3, 3)),  # rows: the sRGB colours that the texture's three channels weigh
        ("texture", "i4"),
        ("repeats", "f4"),  # of a pattern, for each unit of the body's scaled size; 0 takes the mesh's own uv
        ("shift", "f4"),
        ("shininess", "f4"),
        ("specular", "f4"),
        ("metal", "f4"),
    ],
    align=True,
)

# A vertex v of the library's mesh `shape` lies at `rotation @ (v * scale) + position`.
BODY = np.dtype(
    [
        ("shape", "i4"),
        ("rotation", "f8", (3, 3)),
        ("scale", "f8", (3,)),
        ("position", "f8", (3,)),
        ("casts_shadow", "?"),
        ("material", MATERIAL),
    ],
    align=True,
)

# Directions point towards the light. Colours are linear.
LIGHTS = np.dtype(
    [
        ("up", "f4", (3,)),
        ("key_direction", "f4", (3,)),
        ("key_colour", "f4", (3,)),
        ("fill_direction", "f4", (3,)),
        ("fill_colour", "f4", (3,)),
        ("sky_colour", "f4", (3,)),
        ("ground_colour", "f4", (3,)),
        ("strips", "f4", (3,)),  # across the rows of ceiling lamps that shiny surfaces mirror
        ("spotlight", "f4", (3,)),  # the brightest ray's x and y, and how fast the light fades around it
        ("ao_strength", "f4"),  # share of the room's light that the deepest contact shadow takes
        ("shadow_depth", "f4"),  # share of a backdrop's light that a shadow takes
    ],
    align=True,
)


@dataclass(frozen=True)
class Backdrop:
    """A finished picture behind all bodies."""

    rgb: np.ndarray  # (H, W, 3) uint8
    inverse_depth: np.ndarray  # (H, W) float32, 1 / mm; 0 where unknown


@dataclass(frozen=True)
class Scene:
    bodies: np.ndarray  # BODY records: labelled parts, then distractors, then scenery
    labelled: int
    scenery: int
    lights: np.ndarray  # one LIGHTS record, of shape (1,)
    focus_mm: np.ndarray  # (3,) the point that shadows are drawn around
    backdrop: Backdrop | None = None


@dataclass(frozen=True)
class Rendering:
    """A rendered scene. Each array is (H, W, ...)."""

    rgb: np.ndarray  # uint8 sRGB
    inverse_depth: np.ndarray  # float32, 1 / z; 0 where unknown
    instance_id: np.ndarray  # int16: the body that shows, or -1
    # (words, H, W) uint32: bit i % 32 of word i // 32 is labelled body i, hidden or not.
    silhouettes: np.ndarray


def scaled(bodies: np.ndarray, factor: float) -> np.ndarray:
    """The bodies scaled about the camera, which leaves their picture unchanged."""
    bodies = bodies.copy()
    bodies["scale"] *= factor
    bodies["position"] *= factor
    bodies["material"]["repeats"] /= factor
    return bodies
