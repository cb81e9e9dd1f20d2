"""The fitter on drawn scenes, from proposals that stand in for a network's."""

from dataclasses import replace

import cv2
import numpy as np
import pycocotools.mask
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from rgbd_data.camera import Camera
from rgbd_data.depth.sensor import add_sensor_noise
from rgbd_data.detector.inference.detections import HIGH_FIT, Detections
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.meshes import PartMesh
from rgbd_data.detector.pose.scene import PoseFitter
from rgbd_data.errors import InputError
from rgbd_data.geometry.depth_image import render_depth
from rgbd_data.geometry.rigid import RigidTransform
from rgbd_data.geometry.symmetries import find_symmetries

CAMERA = Camera(600, 600, 159.5, 119.5, 320, 240)
TABLE_MM = 420
CLASSES = ("left", "right", "ring")
ORIGIN = np.array([300.0, -200, 50])  # of each part in its CAD file


@pytest.fixture(scope="module")
def shapes():
    blocks = [(-26, -18, 0), (26, -6, 10)], [(-26, -18, 0), (-14, 18, 10)], [(14, -18, 0), (26, -6, 24)]
    left = trimesh.boolean.union([trimesh.creation.box(bounds=bounds) for bounds in blocks])
    ring = trimesh.creation.annulus(12, 22, 10).apply_translation((0, 0, 5))
    return {"left": left, "right": left.copy().apply_scale((1, -1, 1)), "ring": ring}


def part_meshes(shapes, scale=1):
    placed = {
        name: (scale * shape.vertices + ORIGIN, np.array(shape.faces)) for name, shape in shapes.items()
    }
    return [
        PartMesh(name, f"{name}.stl", 1.0, *mesh, True, find_symmetries(*mesh))
        for name, mesh in placed.items()
    ]


@pytest.fixture(scope="module")
def fitter(shapes):
    return PoseFitter(part_meshes(shapes), CLASSES)


def lying(x=0, y=0, turn=25, height=0):
    rotation = Rotation.from_euler("xz", (180, turn), degrees=True).as_matrix()
    return RigidTransform(rotation, np.array([x, y, TABLE_MM - height], float))


def drawn(*parts):
    """Colour, depth and each part's mask, of (shape, pose) pairs on a table."""
    layers = [render_depth(shape.vertices, shape.faces, pose, CAMERA.K, CAMERA.size) for shape, pose in parts]
    layers = np.stack([np.full_like(layers[0], TABLE_MM), *(np.where(z > 0, z, np.inf) for z in layers)])
    z, nearest = layers.min(0), layers.argmin(0)
    grey = np.where(nearest > 0, 120 + 2.5 * (TABLE_MM - z), 60).clip(0, 255).astype(np.uint8)
    return (
        cv2.merge([cv2.GaussianBlur(grey, (3, 3), 0.6)] * 3),
        z,
        [nearest == at + 1 for at in range(len(parts))],
    )


def proposed(mask, label, score=0.6, with_mask=True, rival=0.0):
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    grid = cv2.blur(cv2.resize(mask[y : y + height, x : x + width].astype(np.float32), (28, 28)), (3, 3))
    scores = np.array([score if name == label else rival for name in CLASSES])
    box = np.array([x - 1, y + 1, x + width + 2, y + height], np.float32)
    return Proposal(box, score, CLASSES.index(label), scores, grid if with_mask else None)


def error_mm(found, shape, pose, scale=1):
    in_file = found.pose.pose.cad_to_camera.apply(scale * shape.vertices + ORIGIN)
    return np.linalg.norm(in_file - scale * pose.apply(shape.vertices), axis=1).max()


SENSORS = {
    "exact": lambda z: z,
    "holes": lambda z: add_sensor_noise(z, CAMERA.fx, "realsense", np.random.default_rng(0)).astype(
        np.float32
    ),
    "blurred": lambda z: np.rint(cv2.GaussianBlur(z, (0, 0), 3)),
    "offset": lambda z: z + 2 * (z < TABLE_MM),
}


@pytest.mark.parametrize("with_mask", [True, False])
@pytest.mark.parametrize("sensor", SENSORS)
def test_a_part_is_posed_in_its_files_frame_and_named_by_its_shape(fitter, shapes, sensor, with_mask):
    pose = lying(30, -20)
    rgb, z, (mask,) = drawn((shapes["left"], pose))
    (found,), left = fitter(rgb, SENSORS[sensor](z), CAMERA, [proposed(mask, "right", 0.6, with_mask, 0.05)])
    assert (CLASSES[found.class_index], found.pose.pose.model, left) == ("left", "left.stl", [])
    assert error_mm(found, shapes["left"], pose) < 3.5 and found.score > 0.6
    pixels = pycocotools.mask.decode(found.mask) > 0
    assert (pixels & mask).sum() / (pixels | mask).sum() > 0.92


@pytest.mark.parametrize("scale", [8 / 52, 500 / 52])
def test_a_tiny_and_a_large_part_are_posed(shapes, scale):
    rgb, z, (mask,) = drawn((shapes["left"], lying()))
    fitter = PoseFitter(part_meshes({"left": shapes["left"]}, scale), CLASSES)
    (found,), _ = fitter(rgb, z * np.float32(scale), CAMERA, [proposed(mask, "left")])
    assert error_mm(found, shapes["left"], lying(), scale) < 1.5 * scale


@pytest.mark.parametrize(
    "lens", [{"distortion": (-0.9, 0, 0, 0)}, {"distortion": (0, 0, 0, 0), "fisheye": True}]
)
def test_a_pose_is_right_through_a_lens_and_its_mask_is_in_the_lenss_pixels(fitter, shapes, lens):
    pose, camera = lying(60, 40), replace(CAMERA, **lens)
    rgb, z, (mask,) = drawn((shapes["left"], pose))
    source = (camera.rays() @ CAMERA.K.T)[..., :2].astype(np.float32)
    rgb, z, mask = (cv2.remap(one, source, None, cv2.INTER_NEAREST) for one in (rgb, z, mask.view(np.uint8)))
    (found,), _ = fitter(rgb, z, camera, [proposed(mask > 0, "left")])
    assert error_mm(found, shapes["left"], pose) < 1.2
    assert ((pycocotools.mask.decode(found.mask) > 0) != (mask > 0)).sum() < 0.08 * mask.sum()


@pytest.mark.parametrize("label", ["left", "right"])
def test_the_network_names_parts_that_are_one_shape_turned_over(label):
    blocks = [(-26, -18, 0), (26, -6, 6)], [(-26, -18, 0), (-14, 18, 6)]
    plate = trimesh.boolean.union([trimesh.creation.box(bounds=bounds) for bounds in blocks])
    fitter = PoseFitter(part_meshes({"left": plate, "right": plate.copy().apply_scale((1, -1, 1))}), CLASSES)
    rgb, z, (mask,) = drawn((plate, lying()))
    (found,), _ = fitter(rgb, SENSORS["holes"](z), CAMERA, [proposed(mask, label, rival=0.599)])
    assert CLASSES[found.class_index] == label and found.pose.fit > HIGH_FIT


def test_the_fit_chooses_among_a_classs_many_meshes(shapes):
    ring, rings = part_meshes({"ring": shapes["ring"]})[0], []
    for number in range(200):
        rings.append(
            replace(
                ring,
                model=f"{number}.stl",
                vertices=(ring.vertices - ORIGIN) * (1 + 0.2 * (number != 7)) + ORIGIN,
            )
        )
    rgb, z, (mask,) = drawn((shapes["ring"], lying()))
    fitter = PoseFitter(rings, CLASSES)
    for template in fitter.templates[2][9:]:
        template.views = fitter.templates[2][8].views  # which saves the time to draw them again
    (found,), _ = fitter(rgb, z, CAMERA, [proposed(mask, "ring")])
    assert found.pose.pose.model == "7.stl"


def test_one_object_gets_one_report(fitter, shapes):
    rgb, z, (mask,) = drawn((shapes["left"], lying()))
    half = mask & (np.arange(320) < 160)
    proposals = [proposed(mask, "left"), proposed(mask, "right", 0.5), proposed(half, "ring", 0.4)]
    posed, left = fitter(rgb, z, CAMERA, proposals)
    assert [one.class_index for one in posed] == [0] and left == []


def test_something_else_is_refuted_but_what_depth_cannot_see_stands(fitter, shapes):
    ball = trimesh.creation.icosphere(radius=30).apply_translation((0, 0, 30))
    rgb, z, (mask,) = drawn((ball, lying()))
    posed, (refuted,) = fitter(rgb, z, CAMERA, [proposed(mask, "left")])
    assert not posed and refuted.score < 0.2
    rgb, z, (mask,) = drawn((shapes["left"], lying()))
    for clear_or_black in (np.full_like(z, TABLE_MM), z * ~mask):
        posed, (standing,) = fitter(rgb, clear_or_black, CAMERA, [proposed(mask, "left")])
        assert not posed and standing.score == 0.6


def test_the_part_on_top_is_picked_first_at_a_flat_spot(fitter, shapes):
    parts = (shapes["left"], lying(turn=0)), (shapes["ring"], lying(-20, 22, height=10))
    rgb, z, masks = drawn(*parts)
    posed, _ = fitter(rgb, z, CAMERA, [proposed(masks[0], "left", 0.9), proposed(masks[1], "ring")])
    records = {one["label"]: one for one in Detections.of(posed, CLASSES, CAMERA).records()}
    under, ring = records["left"], records["ring"]
    assert (ring["pick_rank"], under["pick_rank"]) == (1, 2) and ring["fit"] > HIGH_FIT
    whole = drawn(parts[0])[2][0].sum()
    assert under["visible_fraction"] == pytest.approx(masks[0].sum() / whole, abs=0.04)
    assert ring["suction"]["normal"] == pytest.approx([0, 0, -1], abs=0.05)
    assert 6 < ring["suction"]["diameter_mm"] <= 10.5
    for x, y, depth in (ring["position_mm"], ring["suction"]["position_mm"]):
        assert 14 < np.hypot(x + 20, y - 22) < 20 and depth == pytest.approx(TABLE_MM - 20, abs=0.7)
    ((u, v),) = np.rint(CAMERA.project(np.array([under["suction"]["position_mm"]]))).astype(int)
    assert masks[0][v - 3 : v + 4, u - 3 : u + 4].all()


def test_any_box_in_any_depth_is_answered(fitter):
    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (240, 320, 3), np.uint8)
    depths = rng.uniform(1, 60000, (240, 320)), np.full((240, 320), 5), 400 * (rng.random((240, 320)) < 0.1)
    boxes = (0, 0, 320, 240), (319.5, 239.5, 320, 240), (0, 100, 320, 100.004), (10, 10, 60, 60)
    for z in depths:
        for mask in (None, np.zeros((28, 28), np.float32), rng.random((28, 28), np.float32)):
            proposals = [Proposal(np.array(box, np.float32), 0.5, 0, np.ones(3), mask) for box in boxes]
            posed, left = fitter(rgb, z.astype(np.float32), CAMERA, proposals)
            assert not posed and len(left) == len(boxes)


def test_meshes_of_other_classes_are_refused(shapes):
    with pytest.raises(InputError, match=r"are of left, right, ring, but the detector knows nut"):
        PoseFitter(part_meshes(shapes), ["nut"])
