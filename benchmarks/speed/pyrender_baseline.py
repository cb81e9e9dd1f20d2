"""The peer that the generator is measured against: a plain pyrender and Pillow pipeline.

One process a core. Each keeps its meshes on the GL context, draws some parts a picture in random poses,
renders colour, depth and an instance mask, pastes the result on a background, and writes a
JPEG, a 16-bit PNG and COCO records with masks. It has no shadows, scenery, resting poses or amodal masks.
Backgrounds are held in memory or, with `--backgrounds`, read at the lowest resolution that will do.

    python -m benchmarks.speed.pyrender_baseline --cad DIR --n N --out DIR
"""

import argparse
import json
import multiprocessing
import os
import sys
from pathlib import Path

import numpy as np
import pycocotools.mask
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from rgbd_data.images import JPEG_QUALITY
from rgbd_data.runtime.devices import usable_cores
from rgbd_data.runtime.files import find_files
from rgbd_data.synth.cad.file import CAD_SUFFIXES

FOCAL_SIDES, DISTANCE_MM = 0.96, 800.0
PART_SIZE_MM = 190  # for five parts; about 95 px at 416, as in the generator's pictures


def read_frame(colour: Path, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    with Image.open(colour) as rgb, Image.open(colour.parents[1] / "depth" / f"{colour.stem}.png") as depth:
        rgb.draft("RGB", size)
        return np.array(rgb.resize(size, Image.BILINEAR)), np.array(depth.resize(size, Image.NEAREST))


def work(options: argparse.Namespace, indices: range) -> list[dict]:
    size = width, height = tuple(map(int, options.size.split("x")))
    out, parts, focal_px = options.out, options.objects, FOCAL_SIDES * width
    if sys.platform == "linux":
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    import pyrender

    scene = pyrender.Scene(bg_color=(0, 0, 0, 0), ambient_light=(0.3, 0.3, 0.3))
    scene.add(pyrender.IntrinsicsCamera(focal_px, focal_px, width / 2, height / 2, 50, 5000))
    light = scene.add(pyrender.DirectionalLight(intensity=3))
    nodes = []
    files = find_files(options.cad, CAD_SUFFIXES)
    for path in files * -(-parts // len(files)):
        mesh = trimesh.load_scene(path).to_mesh()
        if mesh.visual.kind == "texture":  # vertex colours are the cheaper way for pyrender
            mesh.visual = mesh.visual.to_color()
        mesh.apply_translation(-mesh.bounds.mean(axis=0))
        mesh.apply_scale(PART_SIZE_MM * min(5 / parts * height / width, 1) ** 0.5 / mesh.extents.max())
        mesh = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=mesh.visual.vertex_colors)
        nodes.append(scene.add(pyrender.Mesh.from_trimesh(mesh)))
    renderer = pyrender.OffscreenRenderer(*size)
    rng = np.random.default_rng(indices.start)
    noise = rng.integers(256, size=(16, 52, 52, 3), dtype=np.uint8)
    backgrounds = [np.array(Image.fromarray(small).resize(size)) for small in noise]
    rows, columns = np.mgrid[:height, :width] / max(size)
    tables = [DISTANCE_MM * 1.3 / (1 + rng.uniform(0, 0.6) * (rows - 0.5) + 0.05 * columns) for _ in noise]
    frames = options.backgrounds and find_files(options.backgrounds, {".jpg"})

    records = []
    for index in indices:
        chosen = [nodes[i] for i in rng.choice(len(nodes), parts, replace=False)]
        for node in nodes:
            node.mesh.is_visible = node in chosen
        for node in (*chosen, light):
            pose = np.eye(4)
            pose[:3, :3] = Rotation.random(rng=rng).as_matrix()
            pose[:3, 3] = (
                *rng.uniform(-330, 330, 2) * (1, height / width),
                -DISTANCE_MM * rng.uniform(0.9, 1.1),
            )
            scene.set_pose(node, pose)
        colour, depth = renderer.render(scene)
        ids = {node: (i, 0, 0) for i, node in enumerate(chosen, 1)}
        instance = renderer.render(scene, pyrender.RenderFlags.SEG, ids)[0][..., 0]

        drawn, which = depth > 0, index % len(backgrounds)
        behind, table = (
            read_frame(frames[index % len(frames)], size) if frames else (backgrounds[which], tables[which])
        )
        rgb = np.where(drawn[..., None], colour, behind)
        Image.fromarray(rgb).save(out / f"{index:06d}.jpg", quality=JPEG_QUALITY)
        depth_mm = np.where(drawn, depth, table).astype(np.uint16)
        Image.fromarray(depth_mm).save(out / f"{index:06d}.png", compress_level=1)
        for i in range(1, parts + 1):
            rle = pycocotools.mask.encode(np.asfortranarray(instance == i))
            box = pycocotools.mask.toBbox(rle).tolist()
            records.append(
                {"image_id": index, "bbox": box, "segmentation": rle | {"counts": rle["counts"].decode()}}
            )
    return records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--cad", "--out", "--backgrounds"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--n", type=int)
    parser.add_argument("--objects", type=int, default=5)
    parser.add_argument("--size", default="416x416")
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    cores = usable_cores()
    os.environ |= {"OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "1"}  # the processes fill the cores already
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        shares = pool.starmap(work, [(options, range(first, options.n, cores)) for first in range(cores)])
    (options.out / "annotations.json").write_text(
        json.dumps([record for share in shares for record in share])
    )


if __name__ == "__main__":
    main()
