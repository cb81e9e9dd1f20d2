import cv2
import numpy as np
import pytest

from rgbd_data.camera import Camera
from rgbd_data.captures import read_frames
from rgbd_data.errors import InputError
from rgbd_data.synth.backgrounds.supports import find_supports, plane_normals

CAMERA = Camera.from_field_of_view(60, 320, 240)
UP = np.array((0, -np.cos(0.7), -np.sin(0.7)))


def room():
    """Noisy depth, with a hole, of a wall and a floor 600 mm below the camera; and the floor's mask."""
    floor, wall = -(CAMERA.rays() @ UP) / 600, CAMERA.rays() @ (0, UP[2], -UP[1]) / 1100
    inverse = np.maximum(floor, wall) + np.random.default_rng(0).normal(0, 2e-6, floor.shape)
    depth = (1 / inverse).round().astype(np.uint16)
    depth[100:140, 20:70] = 0
    return depth, (floor > wall) & (depth > 0)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix.lower(), pixels)[1].tobytes())


def frames(folder, greys, depth):
    for number, grey in enumerate(greys):
        save(folder / f"rgb/{number:02d}.png", np.full((240, 320, 3), grey, np.uint8))
        save(folder / f"depth/{number:02d}.png", depth)
    return folder


def test_the_floor_is_a_support_and_the_wall_is_not():
    depth, floor = room()
    support, planes = find_supports(
        np.divide(1, depth, where=depth > 0, out=np.zeros(depth.shape, np.float32))
    )
    normal, height = plane_normals(planes[0], CAMERA)
    assert len(planes) == 1
    assert (normal, height) == (pytest.approx(UP, abs=0.01), pytest.approx(600, abs=3))
    assert ((support == 0) == floor).mean() > 0.97


@pytest.mark.parametrize(
    ("colour", "depth"),
    [
        ("rgb/1.jpg", "depth/1.png"),
        ("Szene ä/Color/1.JPG", "Szene ä/Depth/1.PNG"),
        ("frame-1.color.jpg", "frame-1.depth.png"),
        ("a_rgb.png", "a_depth.png"),
        ("a.jpg", "a.png"),
        ("color_0001.png", "depth_0001.png"),
    ],
)
def test_frames_pair_as_capture_tools_name_them(tmp_path, colour, depth):
    save(tmp_path / colour, np.zeros((4, 4, 3), np.uint8))
    save(tmp_path / depth, np.zeros((4, 4), np.uint16))
    (tmp_path / "._a.jpg").write_text("litter")
    assert [(one.path, one.depth_path) for one in read_frames(tmp_path)] == [
        (tmp_path / colour, tmp_path / depth)
    ]


def test_parts_rest_on_a_frame_whose_holes_stay_holes(generator, blocks, tmp_path):
    source = generator(blocks, backgrounds=frames(tmp_path, [90, 150], room()[0]), objects=2, size=160)
    for composition in source.compose(range(8)):
        normal, offset = np.split(composition.background.planes[0], [3])
        assert len(composition.parts) == 2
        for body, part in zip(composition.movable, composition.parts, strict=False):
            heights = (part.levels[0].vertices @ body["rotation"].T + body["position"]) @ normal + offset
            assert heights.min() == pytest.approx(0, abs=0.01)
    made = list(source.make(range(16)))
    assert {sample.depth_kind for sample in made} == {"metric"}
    assert 0.005 < np.mean([sample.depth == 0 for sample in made]) < 0.1
    assert len({sample.rgb[0, 0].tobytes() for sample in made}) > 12


def test_no_background_is_shared_between_the_splits(generator, blocks, tmp_path):
    greys = [*range(20, 29), 240, 20]  # the last is a copy of the first
    source = generator(blocks, backgrounds=frames(tmp_path, greys, room()[0]), objects=0, size=64)
    bright = [np.median(sample.rgb) > 110 for sample in source.make(range(100))]
    assert bright == [index % 10 == 9 for index in range(100)]


def test_photos_get_estimated_depth_once_and_give_relative_samples(
    generator, blocks, tiny_depth_model, tmp_path, monkeypatch
):
    for number in range(2):
        noise = np.random.default_rng(number).integers(256, size=(6, 8, 3), dtype=np.uint8)
        save(tmp_path / f"{number}.jpg", cv2.resize(noise, (320, 240)))
    options = {"backgrounds": tmp_path, "background_depth": tiny_depth_model, "size": 128}
    made = list(generator(blocks, **options).make(range(10)))
    assert all(s.depth_kind == "relative" and (s.depth.min(), s.depth.max()) == (1, 65535) for s in made)
    assert all(sample.instances for sample in made)
    monkeypatch.setattr("rgbd_data.synth.backgrounds.cache.DepthEstimator", None)
    assert (next(generator(blocks, **options).make(range(10))).rgb == made[0].rgb).all()


@pytest.mark.parametrize(
    ("depth", "cause"),
    [
        (np.full((240, 320), 9, np.uint8), r"00\.png: depth must be one 16-bit channel"),
        (np.full((240, 240), 900, np.uint16), r"00\.png: is 240 x 240"),
        (np.zeros((240, 320), np.uint16), "no frame shows a table or floor"),
    ],
)
def test_an_unusable_frame_is_named_with_its_cause(generator, blocks, tmp_path, depth, cause):
    with pytest.raises(InputError, match=cause):
        generator(blocks, backgrounds=frames(tmp_path, [90], depth))


def test_procedural_scenes_vary_and_have_depth_everywhere(generator, blocks):
    made = list(generator(blocks, size="120x80", placement="surface", objects=0).make(range(40)))
    assert all(sample.depth.shape == (80, 120) and sample.depth.all() for sample in made)
    assert np.std([sample.rgb.mean(axis=(0, 1)) for sample in made], axis=0).min() > 20
