"""Made-up CAD files, camera frames and depth weights, which nothing in the product was tuned to."""

from pathlib import Path

import cv2
import numpy as np
import trimesh

from rgbd_data.images import encode_depth, encode_jpeg

OUTDOOR_CLASSES = 'part000 = "human"\npart001 = "animal"\npart002 = "vehicle"'  # a --class-map
_DISTINCT_FRAMES = 20


def write_parts(folder: Path, faces: list[int]) -> Path:
    """A class for each count: a box for 12 faces, else a knobbly ring with about that many."""
    folder.mkdir(parents=True)
    for seed, count in enumerate(faces):
        rng = np.random.default_rng(seed)
        mesh = trimesh.creation.box() if count == 12 else _ring(count, rng)
        mesh.apply_scale(rng.uniform(50, 110, 3) / mesh.extents.max())
        mesh.export(folder / f"part{seed:03d}.stl")
    return folder


def _ring(faces: int, rng: np.random.Generator) -> trimesh.Trimesh:
    side = round((faces / 2) ** 0.5)
    a, b = np.indices((side, side)) * 2 * np.pi / side
    waves = (np.sin(i * a + j * b + rng.uniform(0, 6)) / (i + j) for i, j in rng.integers(1, 12, (6, 2)))
    tube = 0.4 + 0.1 * sum(waves)
    reach = 1 + tube * np.cos(b)
    points = np.dstack([reach * np.cos(a), reach * np.sin(a), tube * np.sin(b)]).reshape(-1, 3)
    here = np.arange(side * side).reshape(side, side)
    on, up, both = np.roll(here, -1, 0), np.roll(here, -1, 1), np.roll(here, (-1, -1), (0, 1))
    return trimesh.Trimesh(points, np.dstack([here, on, both, here, both, up]).reshape(-1, 3), process=False)


def write_frames(folder: Path, count: int, size: tuple[int, int] = (4000, 3000)) -> Path:
    """Colour of that size with 640 x 480 depth of a floor and a wall, as a phone or an Azure Kinect gives.

    The pictures repeat, but no two files are equal, so nothing can be spared for a copy.
    """
    for kind in ("rgb", "depth"):
        (folder / kind).mkdir(parents=True)
    for first in range(min(count, _DISTINCT_FRAMES)):
        rng = np.random.default_rng(first)
        coarse, fine = (cv2.resize(rng.integers(0, 256, (n, n, 3), np.uint8), size) for n in (30, 900))
        jpeg = encode_jpeg(cv2.addWeighted(coarse, 0.96, fine, 0.04, 0))
        floor = 1 + rng.uniform(0.6, 1.4) * np.linspace(-0.5, 0.5, 480)[:, None]
        png = encode_depth((900 / floor.clip(0.7) + rng.normal(0, 1.5, (480, 640))).astype(np.uint16))
        for number in range(first, count, _DISTINCT_FRAMES):
            (folder / "rgb" / f"{number:05d}.jpg").write_bytes(jpeg + b"%d" % number)
            (folder / "depth" / f"{number:05d}.png").write_bytes(png)
    return folder


def save_random_dpt_hybrid(folder: Path) -> Path:
    """DPT-hybrid at full size with random weights, which cost the same time as trained ones."""
    import torch
    import transformers

    backbone = transformers.BitConfig(
        depths=[3, 4, 9],
        layer_type="bottleneck",
        global_padding="same",
        embedding_dynamic_padding=True,
        out_features=["stage1", "stage2", "stage3"],
    )
    config = transformers.DPTConfig(
        is_hybrid=True,
        backbone_config=backbone,
        reassemble_factors=[1, 1, 1, 0.5],
        neck_hidden_sizes=[256, 512, 768, 768],
    )
    torch.manual_seed(0)
    network = transformers.DPTForDepthEstimation(config)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):  # the stock scale shrinks the output to nothing
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
            if layer.out_channels == 1:  # or the last ReLU might zero it all
                layer.weight.data.abs_()
    print(f"DPT-hybrid with random weights: {network.num_parameters():,} parameters")
    network.save_pretrained(folder)
    transformers.DPTImageProcessor(size={"height": 384, "width": 384}, resample=2).save_pretrained(folder)
    return folder
