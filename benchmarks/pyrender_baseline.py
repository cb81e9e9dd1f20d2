"""The peer that the generator is measured against: a plain pyrender and Pillow pipeline.

One process a core. Each keeps its meshes on the GL context, draws five parts a picture in random poses,
renders colour, depth and an instance mask, pastes the result on a background held in memory, and writes a
JPEG, a 16-bit PNG and COCO records with masks. It has no shadows, scenery, resting poses or amodal masks.

    python benchmarks/pyrender_baseline.py CAD_DIR N OUT_DIR
"""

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

from rgbd_data.files import find_files
from rgbd_data.images import JPEG_QUALITY
from rgbd_data.machine import usable_cores
from rgbd_data.synth.cad.source import CAD_SUFFIXES

SIDE, PARTS, FOCAL_PX, DISTANCE_MM = 416, 5, 400.0, 800.0
PART_SIZE_MM = 190  # about 95 px, as in the generator's pictures


def work(cad: Path, indices: range, out: Path) -> list[dict]:
    if sys.platform == "linux":
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    import pyrender

    scene = pyrender.Scene(bg_color=(0, 0, 0, 0), ambient_light=(0.3, 0.3, 0.3))
    scene.add(pyrender.IntrinsicsCamera(FOCAL_PX, FOCAL_PX, SIDE / 2, SIDE / 2, 50, 5000))
    light = scene.add(pyrender.DirectionalLight(intensity=3))
    nodes = []
    for path in find_files(cad, CAD_SUFFIXES):
        mesh = trimesh.load_scene(path).to_mesh()
        if mesh.visual.kind == "texture":  # vertex colours are the cheaper way for pyrender
            mesh.visual = mesh.visual.to_color()
        mesh.apply_translation(-mesh.bounds.mean(axis=0))
        mesh.apply_scale(PART_SIZE_MM / mesh.extents.max())
        mesh = trimesh.Trimesh(mesh.vertices, mesh.faces, vertex_colors=mesh.visual.vertex_colors)
        nodes.append(scene.add(pyrender.Mesh.from_trimesh(mesh)))
    renderer = pyrender.OffscreenRenderer(SIDE, SIDE)
    rng = np.random.default_rng(indices.start)
    noise = rng.integers(256, size=(16, 52, 52, 3), dtype=np.uint8)
    backgrounds = [np.array(Image.fromarray(small).resize((SIDE, SIDE))) for small in noise]
    rows, columns = np.mgrid[:SIDE, :SIDE] / SIDE
    tables = [DISTANCE_MM * 1.3 / (1 + rng.uniform(0, 0.6) * (rows - 0.5) + 0.05 * columns) for _ in noise]

    records = []
    for index in indices:
        chosen = [nodes[i] for i in rng.choice(len(nodes), PARTS, replace=False)]
        for node in nodes:
            node.mesh.is_visible = node in chosen
        for node in (*chosen, light):
            pose = np.eye(4)
            pose[:3, :3] = Rotation.random(rng=rng).as_matrix()
            pose[:3, 3] = (*rng.uniform(-330, 330, 2), -DISTANCE_MM * rng.uniform(0.9, 1.1))
            scene.set_pose(node, pose)
        colour, depth = renderer.render(scene)
        ids = {node: (i, 0, 0) for i, node in enumerate(chosen, 1)}
        instance = renderer.render(scene, pyrender.RenderFlags.SEG, ids)[0][..., 0]

        drawn, which = depth > 0, index % len(backgrounds)
        rgb = np.where(drawn[..., None], colour, backgrounds[which])
        Image.fromarray(rgb).save(out / f"{index:06d}.jpg", quality=JPEG_QUALITY)
        depth_mm = np.where(drawn, depth, tables[which]).astype(np.uint16)
        Image.fromarray(depth_mm).save(out / f"{index:06d}.png", compress_level=1)
        for i in range(1, PARTS + 1):
            rle = pycocotools.mask.encode(np.asfortranarray(instance == i))
            box = pycocotools.mask.toBbox(rle).tolist()
            records.append(
                {"image_id": index, "bbox": box, "segmentation": rle | {"counts": rle["counts"].decode()}}
            )
    return records


def main(cad: Path, n: int, out: Path) -> None:
    out.mkdir(parents=True)
    cores = usable_cores()
    os.environ |= {"OMP_NUM_THREADS": "1", "LP_NUM_THREADS": "1"}  # the processes fill the cores already
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        shares = pool.starmap(work, [(cad, range(first, n, cores), out) for first in range(cores)])
    (out / "annotations.json").write_text(json.dumps([record for share in shares for record in share]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
