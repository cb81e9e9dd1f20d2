"""pyrender as the renderer of parts and distractors: the reference that ours is tested against.

Scenery stands in for a captured background, so it is drawn by our renderer and shows behind them.
"""

import dataclasses
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.geometry.rotations import frame_about
from rgbd_data.synth.assets.library import Library
from rgbd_data.synth.render.cpu import CpuRenderer
from rgbd_data.synth.render.drawlist import PICTURE, draw_list
from rgbd_data.synth.scene import LIGHTS, Rendering, Scene

_OPENCV_TO_OPENGL = np.diag((1.0, -1.0, -1.0, 1.0))
_NEAR, _FAR = 0.05, 20  # times the distance of the scene's focus


class OpenGlRenderer:
    def __init__(self, library: Library, camera: Camera) -> None:
        self._library, self._camera = library, camera
        self._scenery = CpuRenderer(library, camera)
        if sys.platform == "linux":
            os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
            # PyTorch may load Triton later, and its LLVM crashes if Mesa's was loaded first.
            with suppress(ImportError):
                importlib.import_module("triton")
        try:
            import pyrender

            self._pyrender = pyrender
            self._context = pyrender.OffscreenRenderer(camera.width, camera.height)
        except Exception as error:  # each GL loader has errors of its own
            raise InputError(
                f"--renderer pyrender: OpenGL does not start ({error}); use --renderer native"
            ) from error

    def render_all(self, scenes: Sequence[Scene]) -> Iterator[Rendering]:
        return map(self.render, scenes)

    def render(self, scene: Scene) -> Rendering:
        movable = len(scene.bodies) - scene.scenery
        behind = self._scenery.render(dataclasses.replace(scene, bodies=scene.bodies[movable:], labelled=0))
        stage = self._stage(scene)
        draws, _ = draw_list(scene, self._camera, self._library)
        nodes = [
            stage.add(self._mesh(body, draw))
            for body, draw in zip(scene.bodies[:movable], draws, strict=False)
        ]
        rgb, _ = self._context.render(stage, self._pyrender.RenderFlags.SKIP_CULL_FACES)

        inverse_depth = np.zeros_like(behind.inverse_depth) if scene.backdrop else behind.inverse_depth
        instance_id = np.full(inverse_depth.shape, -1, np.int16)
        silhouettes = np.zeros((-(-scene.labelled // 32), *instance_id.shape), np.uint32)
        for body, alone in enumerate(self._depths_alone(stage, nodes)):
            front = alone > inverse_depth
            instance_id[front], inverse_depth[front] = body, alone[front]
            if body < scene.labelled:
                silhouettes[body // 32] |= (alone > 0).astype(np.uint32) << body % 32
        shown = instance_id >= 0
        rgb = np.where(shown[..., None], rgb, behind.rgb)
        return Rendering(rgb, np.where(shown, inverse_depth, behind.inverse_depth), instance_id, silhouettes)

    def _depths_alone(self, stage: Any, nodes: list[Any]) -> Iterator[np.ndarray]:
        """Each body's inverse depth with all others hidden, sampled at the pixel centres."""
        flags = self._pyrender.RenderFlags
        for node in nodes:
            for other in nodes:
                other.mesh.is_visible = other is node
            # Only this mode turns multisampling off, which would move the sample off the centre.
            _, depth = self._context.render(stage, flags.SEG | flags.SKIP_CULL_FACES, {node: (255, 255, 255)})
            yield np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)

    def _stage(self, scene: Scene) -> Any:
        pyrender, camera, lights, distance = (
            self._pyrender,
            self._camera,
            np.array(scene.lights, LIGHTS)[()],
            scene.focus_mm[2],
        )
        stage = pyrender.Scene(ambient_light=(lights["sky_colour"] + lights["ground_colour"]) / 2)
        centre = camera.cx + 0.5, camera.cy + 0.5
        lens = pyrender.IntrinsicsCamera(camera.fx, camera.fy, *centre, _NEAR * distance, _FAR * distance)
        stage.add(lens, pose=_OPENCV_TO_OPENGL)
        for lamp in ("key", "fill"):
            pose, colour = np.eye(4), lights[f"{lamp}_colour"]
            pose[:3, :3] = frame_about(lights[f"{lamp}_direction"].astype(float))
            stage.add(pyrender.DirectionalLight(colour / colour.max(), np.pi * colour.max()), pose=pose)
        return stage

    def _mesh(self, body: Any, draw: Any) -> Any:
        """Textures are sampled at the vertices, since pyrender's own fail on some PyOpenGL versions."""
        library, material = self._library, body["material"]
        first, count = draw["first_face"][PICTURE], draw["faces"][PICTURE]
        used, faces = np.unique(library.faces[first : first + count], return_inverse=True)
        normals, colours, uv = np.split(library.attributes[used], (3, 6), axis=1)
        if material["repeats"]:
            colours = colours * material["palette"][0]
        else:
            start, *log_size = library.textures[material["texture"]]
            width, height = 1 << np.array(log_size)
            x, y = (np.floor(uv * (width, height)).astype(int) % (width, height)).T
            colours = (
                colours * library.texels[start + y * width + x].view(np.uint8).reshape(-1, 4)[:, :3] / 255
            )
        primitive = self._pyrender.Primitive(
            positions=library.positions[used] * body["scale"] @ body["rotation"].T + body["position"],
            normals=normals @ draw["to_normal"].T,
            color_0=colours**2.2,
            indices=faces.reshape(-1, 3),
            material=self._pyrender.MetallicRoughnessMaterial(
                metallicFactor=0.5 * float(material["metal"]),
                roughnessFactor=float(2 / (material["shininess"] + 2)) ** 0.25,
                doubleSided=True,
            ),
        )
        return self._pyrender.Mesh([primitive])
