import functools
import json

import numpy as np
import pytest
import trimesh

from rgbd_data.synth import generate
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.pipeline import SampleGenerator
from rgbd_data.synth.settings import Settings


@pytest.fixture(scope="session")
def blocks(tmp_path_factory):
    """Parts that the shipped ST-GAN never saw: far from their origins, one in metres, one sharp."""
    folder = tmp_path_factory.mktemp("blocks")
    foot = trimesh.creation.box((90, 30, 12))
    post = trimesh.creation.box((14, 30, 50)).apply_translation((38, 0, 31))
    (foot + post).apply_translation((900, -400, 250)).export(folder / "angle.stl")
    trimesh.creation.annulus(0.012, 0.03, 0.02).apply_translation((0.2, 0, 0)).export(folder / "ring.ply")
    trimesh.creation.cone(7, 120).export(folder / "spike.obj")
    return folder


@pytest.fixture(scope="session")
def generator():
    """A generator in this process, for tests that look inside a sample."""

    def build(cad, **options):
        return SampleGenerator(prepare_job(load_parts(cad), Settings.of(**options), "cpu"))

    return build


@pytest.fixture(scope="session")
def default_set(models, tmp_path_factory):
    return generate(models, 210, tmp_path_factory.mktemp("sets") / "default", device="cpu").dataset


@pytest.fixture(scope="session")
def records():
    """A set's images, each with its `annotations`, read with no code of ours."""

    def read(root):
        images = {}
        for path in sorted((root / "annotations").glob("*.json")):
            coco = json.loads(path.read_text())
            images |= {
                image["id"]: image | {"annotations": [], "split": path.stem} for image in coco["images"]
            }
            for annotation in coco["annotations"]:
                images[annotation["image_id"]]["annotations"].append(annotation)
        return [images[id] for id in sorted(images)]

    return read


@pytest.fixture(scope="session")
def posed():
    """The triangles of a CAD file in the camera frame, as the dataset format defines them."""
    load = functools.cache(lambda path: trimesh.load_scene(path).to_mesh().triangles)
    return lambda cad, model, to_mm, R, t: load(cad / model) * to_mm @ np.reshape(R, (3, 3)).T + t


@pytest.fixture(scope="session")
def contents():
    return lambda root: {
        p.relative_to(root).as_posix(): p.read_bytes() for p in root.rglob("*") if p.is_file()
    }
