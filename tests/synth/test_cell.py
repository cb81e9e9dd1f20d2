"""The user's own cell: `--bin`, `--jitter`, `--distractors`, and frames of the empty bin."""

import json

import cv2
import numpy as np
import pytest
import trimesh

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError
from rgbd_data.synth import generate
from rgbd_data.synth.assets.bins import Bin
from rgbd_data.synth.assets.shapes import SHAPES
from rgbd_data.synth.settings import Settings

CAMERA = Camera(304, 304, 159.5, 119.5, 320, 240)
INNER = np.array((400, 300, 150))


def boards(wall=4):
    """The (low, high) corners of a bin's five boards. The middle of the floor's top is the origin."""
    x, y, z = INNER / (2, 2, 1)
    return [
        ((-x, -y, -wall), (x, y, 0)),
        *(((a, -y - wall, -wall), (a + wall, y + wall, z)) for a in (-x - wall, x)),
        *(((-x, b, -wall), (x, b + wall, z)) for b in (-y - wall, y)),
    ]


def as_mesh(boxes):
    return trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])


def save_frames(folder, elevation=90, distance=600, inside=(), calibrated=True, lost=0):
    """Two noisy frames of the bin on a table, cast ray by ray. Gives the map from the camera to the bin."""
    sin, cos = np.sin(np.radians(elevation)), np.cos(np.radians(elevation))
    to_bin = np.array(((1, 0, 0), (0, -sin, cos), (0, -cos, -sin)))
    eye, rays = -distance * to_bin[:, 2], CAMERA.rays() @ to_bin.T
    depth, grey = np.full((240, 320), np.inf), np.zeros((240, 320, 3), np.uint8)
    for number, box in enumerate([((-5e3, -5e3, -50), (5e3, 5e3, -4)), *boards(), *inside]):
        ends = (np.array(box)[:, None, None] - eye) / rays
        enters, leaves = ends.min(axis=0).max(axis=-1), ends.max(axis=0).min(axis=-1)
        hit = (enters < leaves) & (enters < depth) & (enters > 0)
        depth[hit], grey[hit] = enters[hit], 60 + 20 * number
    for number in range(2):
        noisy = depth + np.random.default_rng(number).normal(0, 1, depth.shape)
        noisy[np.kron(np.random.default_rng(1).random((80, 80)) < lost, np.ones((3, 4), bool))] = 0
        for kind, pixels in {"rgb": grey + number, "depth": noisy.round().astype(np.uint16)}.items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            (folder / kind / f"{number}.png").write_bytes(cv2.imencode(".png", pixels)[1].tobytes())
    if calibrated:
        keys = ("fx", "fy", "cx", "cy", "width", "height")
        (folder / "camera.json").write_text(json.dumps({key: getattr(CAMERA, key) for key in keys}))
    return lambda points: points @ to_bin.T + eye


def posed_parts(composition):
    return [
        part.levels[0].vertices @ body["rotation"].T + body["position"]
        for part, body in zip(composition.parts, composition.movable, strict=False)
    ]


def assert_in_bin(parts, slack_mm):
    """`parts` are vertices in the bin's frame."""
    points = np.vstack(parts)
    assert (np.abs(points[:, :2]) <= INNER[:2] / 2 + slack_mm).all()
    assert points[:, 2].min() == pytest.approx(0, abs=slack_mm + 0.2)


@pytest.mark.parametrize(
    ("elevation", "distance", "lost"), [(90, 600, 0), (90, 1100, 0), (75, 600, 0.1), (55, 700, 0)]
)
def test_a_heap_on_frames_of_an_empty_bin_lies_on_its_floor_at_their_own_scale(
    generator, blocks, tmp_path, elevation, distance, lost
):
    to_bin = save_frames(tmp_path, elevation, distance, lost=lost)
    source = generator(blocks, backgrounds=tmp_path, placement="heap", size="320x240", objects=12, jitter=0)
    assert source.job.camera == CAMERA
    for composition in source.compose(range(8, 11)):
        assert len(composition.parts) == 12
        assert_in_bin([to_bin(part) for part in posed_parts(composition)], slack_mm=1)


def test_with_no_other_option_frames_keep_their_depth_and_move_only_a_little(cli, blocks, records, tmp_path):
    to_bin, out = save_frames(tmp_path / "frames"), tmp_path / "set"
    words = "--backgrounds", tmp_path / "frames", "--placement", "heap", "--device", "cpu", "--workers", 1
    assert cli("synth", "--cad", blocks, "--n", 3, "--out", out, *words).exit_code == 0
    depths = []
    for image in records(out):
        depths.append(cv2.imread(str(out / image["depth_file"]), cv2.IMREAD_UNCHANGED))
        assert np.bincount(depths[-1].ravel()).argmax() == 600
        centres = [
            np.reshape(label["R"], (3, 3))
            @ trimesh.load_mesh(blocks / label["model"]).centroid
            * label["to_mm"]
            + label["t"]
            for label in image["annotations"]
        ]
        assert (np.abs(to_bin(np.array(centres)) - (0, 0, 100)) < (200, 150, 100)).all()
    rims = [np.argwhere(np.abs(depth[:60] - 450.0) < 5).mean(axis=0)[0] for depth in depths]
    assert 0 < np.ptp(rims) < 20


@pytest.mark.parametrize("placement", ["heap", "stgan"])
def test_parts_keep_out_of_what_a_frame_shows_in_the_bin(generator, blocks, tmp_path, placement):
    block, divider = ((60, -50, 0), (140, 50, 40)), ((-2, -150, 0), (2, 150, 60))
    to_bin = save_frames(tmp_path, inside=[block, divider])
    source = generator(blocks, backgrounds=tmp_path, placement=placement, size="320x240", objects=6, jitter=0)
    parts = [to_bin(part) for composition in source.compose(range(4)) for part in posed_parts(composition)]
    assert_in_bin(parts, slack_mm=1)
    assert {tuple(np.unique(np.sign(part[:, 0]))) for part in parts} == {(-1,), (1,)}
    points = np.vstack(parts)
    assert not ((points > np.add(block[0], 1)) & (points < np.subtract(block[1], 1))).all(axis=1).any()


def test_frames_of_many_places_are_scaled_to_the_distance_under_a_heap(generator, blocks, tmp_path):
    for distance in (600, 1500):
        (tmp_path / str(distance)).mkdir()
        save_frames(tmp_path / str(distance), distance=distance)
    job = generator(blocks, backgrounds=tmp_path, placement="heap", distance="300:400").job
    assert {picture.own_scale for picture in job.backgrounds} == {False}


def test_frames_at_their_own_scale_say_what_is_missing_or_at_odds(generator, blocks, tmp_path, caplog):
    save_frames(tmp_path, calibrated=False)
    with pytest.raises(InputError, match=r"0\.png: its floor is 600 mm away, outside --distance 900:1200"):
        generator(blocks, backgrounds=tmp_path, placement="heap", distance="900:1200")
    assert "has no calibration" in caplog.text


@pytest.fixture(scope="module")
def bin_file(tmp_path_factory):
    """In metres, with y up, its length along z, and far from its origin."""
    mesh = as_mesh(boards())
    mesh.vertices = mesh.vertices[:, [1, 2, 0]] / 1000 + (2, 1, -3)
    mesh.export(path := tmp_path_factory.mktemp("bin") / "bin.glb")
    return path


@pytest.mark.parametrize("placement", ["heap", "surface", "stgan"])
@pytest.mark.parametrize("from_file", [False, True])
def test_parts_lie_in_a_bin_of_the_true_size(generator, blocks, bin_file, placement, from_file):
    bin = bin_file if from_file else "400x300x150"
    options = {"size": "160x120", "distance": 700, "jitter": 0, "objects": 6, "placement": placement}
    source = generator(blocks, bin=bin, **options)
    for composition in source.compose(range(3)):
        assert len(composition.parts) == 6
        assert_in_bin([(part - (0, 0, 700)) * (1, -1, -1) for part in posed_parts(composition)], 0)
    (empty,) = generator(blocks, bin=bin, **options | {"objects": 0}).make(range(1))
    patches = cv2.connectedComponents((empty.depth == 700).view(np.uint8))[1]
    floor = (source.job.camera.rays() * 700)[patches == patches[60, 80]]
    assert np.ptp(floor[:, :2], axis=0) == pytest.approx((400, 300), abs=10)
    assert empty.depth[60, 20:140].min() in range(550, 556)


def test_a_full_bin_takes_no_more_and_one_larger_than_the_picture_still_holds_its_parts(generator, blocks):
    options = {"size": 64, "jitter": 0, "objects": 40}
    (full,) = generator(blocks, bin="130x100x30", distance=400, **options).compose(range(1))
    assert 2 < len(full.parts) < 40
    assert all(400 - part[:, 2].max() < 30 for part in posed_parts(full))
    (close,) = generator(blocks, bin="400x300x150", distance=260, placement="surface", **options).compose(
        range(1)
    )
    assert_in_bin([(part - (0, 0, 260)) * (1, -1, -1) for part in posed_parts(close)], 0)


def test_a_bin_may_be_round_or_have_a_slotted_floor_and_an_open_front(tmp_path):
    profile = [(0, 0), (100, 0), (130, 90), (126, 90), (97, 5), (0, 5)]
    trimesh.creation.revolve(profile, sections=48).export(tmp_path / "pail.stl")
    pail = Bin.from_file(tmp_path / "pail.stl", None)
    assert pail.inner_mm == pytest.approx((194, 194, 85), abs=3)
    assert pail.over_floor(np.array([(90, 0, 0), (80, 80, 0)])).tolist() == [True, False]
    slats = [((x, -150, -4), (x + 14, 150, 0)) for x in range(-200, 200, 20)]
    as_mesh([*slats, *boards()[1:3], boards()[4]]).export(tmp_path / "crate.stl")
    crate = Bin.from_file(tmp_path / "crate.stl", None)
    assert crate.inner_mm == pytest.approx(INNER, abs=5)
    assert crate.floor.all()


def test_the_camera_frames_the_bin_and_keeps_within_its_jitter(generator, blocks):
    source = generator(blocks, bin=(400, 300, 150), size="160x120", elevation=60, jitter=2, objects=0)
    placed = [composition.background.bin.bin_to_camera for composition in source.compose(range(12))]
    assert np.ptp([np.linalg.norm(pose.translation) for pose in placed]) < 1e-6
    elevations = [np.degrees(np.arcsin(-pose.rotation[2, 2])) for pose in placed]
    assert 57.9 < min(elevations) < 59.5 < 60.5 < max(elevations) < 62.1
    pixels = source.job.camera.project(placed[0].apply(as_mesh(boards()).vertices))
    assert 0.85 < (np.abs(pixels - (80, 60)) / (80, 60)).max() < 1.02


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    folder = tmp_path_factory.mktemp("others")
    trimesh.creation.box((50, 40, 20)).export(folder / "brick.stl")
    (folder / "parts.toml").write_text('["brick.stl"]\ncolour = [255, 0, 255]')
    return folder


@pytest.mark.parametrize("placement", ["stgan", "heap", "random"])
def test_distractors_appear_at_their_true_size_with_no_label(generator, blocks, others, placement):
    source = generator(
        blocks, distractors=others, placement=placement, objects=3, size=128, distance="500:600"
    )
    assert source.job.classes == ["angle", "ring", "spike"]
    for composition in source.compose(range(4)):
        bricks = composition.movable["shape"] == len(SHAPES) + 3  # it follows the three parts
        assert 1 <= bricks[3:].sum() == bricks.sum() <= 3
        assert (composition.movable["scale"][bricks] == 1).all()
    made = list(source.make(range(4)))
    assert all(len(sample.instances) <= 3 for sample in made)
    assert all(
        ((s.rgb[..., 1] < 0.5 * s.rgb[..., 0]) & (s.rgb[..., 1] < 0.5 * s.rgb[..., 2])).any() for s in made
    )


@pytest.mark.slow
def test_a_cell_gives_the_same_bytes_when_extended_and_refuses_another_bin(
    blocks, others, bin_file, contents, tmp_path
):
    options = {"bin": bin_file, "distractors": others, "size": 64, "objects": "1:4", "device": "cpu"}
    generate(blocks, 20, tmp_path / "a", workers=2, **options)
    generate(blocks, 5, tmp_path / "b", workers=1, **options)
    generate(blocks, 20, tmp_path / "b", workers=1, **options)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    with pytest.raises(InputError, match=r"other settings or inputs \(bin, distance, distractors\)"):
        generate(blocks, 20, tmp_path / "b", **options | {"bin": "500x300x150", "distractors": None})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bin": "400x300"}, "LENGTHxWIDTHxHEIGHT"),
        ({"bin": "0.4x0.3x0.15"}, "millimetres"),
        ({"bin": "absent.step"}, "absent.step: no such file"),
        ({"bin": "20x20x20"}, r"Too large for the bin's floor of 20 x 20 mm: angle\.stl"),
        ({"bin": "400x300x150", "distance": 100}, "lower than the bin's rim"),
        ({"bin": "400x300x150", "backgrounds": "frames"}, "drop one of them"),
        ({"bin": "400x300x150", "placement": "random"}, "drop one of them"),
        ({"jitter": "1:2"}, "one number of degrees"),
        ({"distractors": "absent"}, "absent"),
    ],
)
def test_a_cell_that_cannot_be_is_refused_with_the_cause(generator, blocks, options, cause):
    with pytest.raises(InputError, match=cause):
        generator(blocks, **options)


def test_a_solid_is_no_bin_and_a_part_is_no_distractor(generator, blocks, others):
    with pytest.raises(InputError, match=r"brick\.stl: has no hollow"):
        generator(blocks, bin=others / "brick.stl")
    with pytest.raises(InputError, match=r"ring\.ply: is the same as the part ring\.ply"):
        generator(blocks, distractors=blocks / "ring.ply")


def test_a_settings_file_gives_a_bin_by_size_or_by_a_path_from_its_folder(tmp_path):
    for text, bin in {"[400, 300, 150.5]": (400, 300, 150.5), '"a.3mf"': tmp_path / "a.3mf"}.items():
        (tmp_path / "a.toml").write_text(f"bin = {text}")
        settings = Settings.from_file(tmp_path / "a.toml")
        assert (settings.bin, settings.placement) == (bin, "heap")
