"""A renderer's input and output.

Lengths are millimetres and vectors are in the camera frame. Materials, bodies and lights are named tuples
that pack into NumPy records, so that the same compiled functions read them on the CPU and on CUDA.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, get_type_hints

import numpy as np

from rgbd_data.geometry.rigid import RigidTransform

Triple = Sequence[float] | np.ndarray
Int = Annotated[int, "i4"]
Float = Annotated[float, "f4"]
Float3 = Annotated[Triple, ("f4", 3)]


def record_dtype(record: type) -> np.dtype:
    """The structured dtype of a named tuple whose fields are annotated with their NumPy types."""
    hints = get_type_hints(record, include_extras=True)
    return np.dtype([(name, hint.__metadata__[0]) for name, hint in hints.items()], align=True)


class Material(NamedTuple):
    palette: Annotated[Sequence[Triple], ("f4", (3, 3))]  # the sRGB colours that the texture's channels weigh
    texture: Int  # index in the library
    repeats: Float  # of the texture in one unit of the body's scaled size; 0 uses the mesh's own uv
    shift: Float  # of the texture
    shininess: Float
    specular: Float
    metal: Float
    kind: Int = 0  # index in MATERIALS: what the labels and the depth sensor take it for


MATERIAL = record_dtype(Material)


class Body(NamedTuple):
    """A vertex v of the library's mesh `shape` lies at `rotation @ (v * scale) + position`."""

    shape: Int
    rotation: Annotated[np.ndarray, ("f8", (3, 3))]
    scale: Annotated[Triple, ("f8", 3)]
    position: Annotated[Triple, ("f8", 3)]
    casts_shadow: Annotated[bool, "?"]
    material: Annotated[Material, MATERIAL]

    @classmethod
    def at(
        cls, mesh_to_camera: RigidTransform, shape: int, material: Material, scale: Triple = (1, 1, 1)
    ) -> Body:
        return cls(shape, mesh_to_camera.rotation, scale, mesh_to_camera.translation, True, material)


class Lights(NamedTuple):
    """Directions point towards the light. Colours are linear."""

    up: Float3
    key_direction: Float3
    key_colour: Float3
    fill_direction: Float3
    fill_colour: Float3
    sky_colour: Float3  # ambient light from above
    ground_colour: Float3  # and from below
    strips: Float3  # the direction across the rows of ceiling lamps that shiny surfaces reflect
    spotlight: Float3  # x and y of the brightest ray, and how fast the light falls off around it
    ao_strength: Float  # share of the ambient light that full ambient occlusion takes
    shadow_depth: Float  # share of the backdrop's light that a cast shadow takes


BODY, LIGHTS = record_dtype(Body), record_dtype(Lights)


@dataclass(frozen=True)
class Backdrop:
    """A finished picture behind all bodies."""

    rgb: np.ndarray  # (H, W, 3) uint8
    inverse_depth: np.ndarray  # (H, W) float32, 1 / mm; 0 where unknown


@dataclass(frozen=True)
class Scene:
    bodies: np.ndarray  # BODY records: labelled parts, then distractors, then scenery
    labelled: int  # how many bodies are labelled parts
    scenery: int  # and how many are scenery
    lights: Lights
    focus_mm: np.ndarray  # (3,) the point that shadows are drawn around
    backdrop: Backdrop | None = None


@dataclass(frozen=True)
class Rendering:
    """A rendered scene. Each array is (H, W, ...)."""

    rgb: np.ndarray  # uint8 sRGB
    inverse_depth: np.ndarray  # float32, 1 / z; 0 where unknown
    instance_id: np.ndarray  # int16: the index of the body that shows, or -1
    # (words, H, W) uint32: bit i % 32 of word i // 32 is labelled body i, hidden or not.
    silhouettes: np.ndarray


def scaled(bodies: np.ndarray, factor: float) -> np.ndarray:
    """The bodies scaled about the camera, which leaves their picture unchanged."""
    bodies = bodies.copy()
    bodies["scale"] *= factor
    bodies["position"] *= factor
    bodies["material"]["repeats"] /= factor
    return bodies
