"""The one reader of frames, and the commands behind it."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image
from pypcd4 import Encoding, PointCloud

from rgbd_data import images
from rgbd_data.camera import Calibration, Camera
from rgbd_data.captures import read_frames
from rgbd_data.captures.frame import FrameOptions
from rgbd_data.captures.streams.recording import aligned_stream
from rgbd_data.detector.detect import Detector
from rgbd_data.detector.inference.detections import Detections
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.locate import locate
from rgbd_data.errors import InputError
from rgbd_data.exporting import export_dataset
from rgbd_data.images import quantise_relative, read_rgb
from rgbd_data.importing import import_dataset
from rgbd_data.synth.backgrounds.cache import prepare_backgrounds

LINK = {"rotation": np.eye(3).tolist(), "translation": [0.015, 0, 0]}


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(values, dict):
        path.write_text(json.dumps(values))
    elif path.suffix == ".exr":
        OpenEXR.File({}, {"Z": values}).write(str(path))
    elif path.suffix in (".npy", ".npz"):
        np.save(path, values) if path.suffix == ".npy" else np.savez_compressed(path, depth=values, other=[1])
    else:
        cv2.imwrite(str(path), values[..., ::-1] if values.ndim == 3 else values)


def read(*source, **options):
    causes = []
    return list(read_frames(*source, skip=lambda _, cause: causes.append(cause), **options)), causes


@pytest.fixture
def truth(view, colour_camera):
    return view(colour_camera)


@pytest.fixture
def seen_by_detect(cli, released_weights, monkeypatch, tmp_path):
    """The pictures, the camera and the kind of depth that `detect` hands to its detector."""
    monkeypatch.chdir(tmp_path)
    calls = []

    def record(self, rgb, depth, camera, depth_kind, **_):
        calls.append((rgb, depth, camera, depth_kind))
        return Detections(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int), ())

    monkeypatch.setattr(Detector, "__call__", record)

    def run(*words):
        calls.clear()
        result = cli("detect", "--weights", released_weights, *words)
        assert result.exit_code == 0, result.output
        return list(calls)

    return run


@pytest.mark.parametrize("kind", ["bag", "two cameras", "tum", "bop scene", "open3d", "exr"])
def test_every_command_gives_one_answer(
    kind, tmp_path, save_bag, save_labelme, view, truth, colour_camera, depth_camera, seen_by_detect
):
    source, plain = tmp_path / "in", {key: value for key, value in vars(colour_camera).items() if value}
    files = {
        "two cameras": {
            "depth/1.png": view(depth_camera, 15).depth,
            "calibration.json": {"color": plain, "depth": vars(depth_camera), "depth_to_color": LINK},
        },
        "tum": {"depth/1.png": truth.depth * 5, "depth.txt": {}, "camera.json": plain},
        "bop scene": {
            "depth/1.png": truth.depth * 10,
            "scene_camera.json": {
                "0": {"cam_K": np.eye(3).tolist()},
                "1": {"cam_K": colour_camera.K.tolist(), "depth_scale": 0.1},
            },
        },
        "open3d": {"depth/1.png": truth.depth * 4, "intrinsic.json": plain | {"depth_scale": 4000}},
        "exr": {"depth/1.exr": truth.depth / np.float32(1000), "cam_K.txt": plain},
    }
    if kind == "bag":
        source = save_bag(tmp_path / "take.bag", 1)
    else:
        for name, values in ({"rgb/1.png": truth.rgb} | files[kind]).items():
            save(source / name, values)
    (frame,) = read_frames(source)
    depth = frame.depth()
    assert (np.abs(depth.astype(int) - truth.depth) <= 1).mean() > 0.96
    imported = import_dataset("rgbd", source, tmp_path / "out").dataset
    answers = [(one.depth(), one.camera) for one in imported.samples("train")]
    answers += [call[1:3] for words in ([source], [imported.root]) for call in seen_by_detect(*words)]
    if kind != "bag":
        (pair,) = seen_by_detect(source / "rgb/1.png", next((source / "depth").iterdir()))
        save_labelme(source / "rgb/1.json", ("plate", 1, 1, 9, 9))
        labelled = import_dataset(
            "labelme", source / "rgb", tmp_path / "labelled", depth_dir=source / "depth"
        )
        answers += [pair[1:3], *((one.depth(), one.camera) for one in labelled.dataset.samples("train"))]
    assert len(answers) == (3 if kind == "bag" else 5)
    assert all(np.array_equal(found, depth) and camera == colour_camera for found, camera in answers)
    for backgrounds in (source, imported.root):
        (cached,) = prepare_backgrounds(backgrounds, colour_camera, "none", "cpu")
        np.testing.assert_allclose(1 / cached.load().inverse_depth[depth > 0], depth[depth > 0], rtol=1e-5)


def positions(frame, view, camera):
    """Each plate's position, from the box of its pixels as `camera` sees it, and its true one."""
    seen, rays, depth = view(camera).depth, camera.rays(), frame.depth().astype(np.float32)
    for x, y, z in [(-110, -60, 470), (20, 50, 440), (120, -50, 500), (130, 80, 480)]:
        rows, columns = np.nonzero(seen == z)
        assert rays[seen == z].mean(0) * z == pytest.approx((x, y, z), abs=1.5)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        yield locate(Proposal(box), depth, frame.camera), np.array((x, y, z))


@pytest.mark.parametrize("second_camera", [False, True])
@pytest.mark.parametrize("distortion", [(), (-0.35, 0.1, 0, 0)])
def test_positions_are_right_through_a_lens_and_from_a_second_camera(
    tmp_path, view, colour_camera, depth_camera, distortion, second_camera
):
    camera, other = (
        replace(colour_camera, distortion=distortion),
        replace(depth_camera, distortion=(0.1, 0, 0, 0)),
    )
    save(tmp_path / "in/rgb/1.png", view(camera).rgb)
    save(tmp_path / "in/depth/1.png", (view(other, 15) if second_camera else view(camera)).depth)
    # Depth that is aligned already must not be registered again, though the file holds both cameras.
    save(tmp_path / "in/calib.json", {"color": vars(camera), "depth": vars(other), "depth_to_color": LINK})
    for source in (tmp_path / "in", import_dataset("rgbd", tmp_path / "in", tmp_path / "out").dataset.root):
        (frame,) = read_frames(source)
        assert frame.camera == camera
        for found, true in positions(frame, view, camera):
            assert np.linalg.norm(found - true) < 0.005 * true[2]


@pytest.mark.parametrize("shift_only", [False, True])
def test_depth_that_is_plainly_not_aligned_is_refused(
    tmp_path, view, truth, colour_camera, depth_camera, shift_only
):
    save(tmp_path / "rgb/1.png", truth.rgb)
    save(tmp_path / "depth/1.png", view(colour_camera if shift_only else depth_camera, 30).depth)
    frames, (cause,) = read(tmp_path)
    assert not frames and "at another place or scale" in cause and len(read(tmp_path, aligned=True)[0]) == 1


@pytest.mark.parametrize("folder", ["scenes", "real/lm", "real/unlabelled", "real/sygrid-boxes"])
@pytest.mark.slow
def test_no_real_frame_is_refused_even_alone(samples, folder):
    frames = [frame for frame in read(samples / folder)[0] if frame.depth_kind]
    assert len(frames) >= 4
    assert [cause for frame in frames for cause in read(frame.path, frame.depth_path)[1]] == []


def test_a_stream_is_registered_though_its_first_frames_are_unreadable(tmp_path, save_bag):
    good = next(read_frames(save_bag(tmp_path / "take.bag")))
    raw = replace(good, registration=None)
    calibration = Calibration((good.camera,), (good.registration.depth,), good.registration.depth_to_colour)
    frames = iter([replace(raw, values=b"cut"), raw])
    _, second = aligned_stream(frames, calibration, FrameOptions(), unaligned=True)
    assert np.array_equal(second.depth(), good.depth())


def test_aligned_depth_of_a_lower_resolution_is_enlarged(tmp_path, view, truth, colour_camera):
    save(tmp_path / "rgb/1.png", truth.rgb)
    save(tmp_path / "depth/1.png", view(colour_camera.resized(160, 120)).depth)
    ((frame,), _) = read(tmp_path)
    assert (frame.depth() == truth.depth).mean() > 0.98


@pytest.mark.parametrize("name", ["1.exr", "1.npy", "1.npz", "1.pfm", "1.tiff"])
@pytest.mark.parametrize("mm_per_unit", [1, 1000])
def test_floats_are_read_in_metres_or_millimetres(tmp_path, truth, name, mm_per_unit):
    values = truth.depth / np.float32(mm_per_unit)
    values[0, :3] = np.nan, np.inf, 1e10
    save(tmp_path / "rgb/1.png", truth.rgb)
    save(tmp_path / "depth" / name, values)
    ((frame,), _) = read(tmp_path)
    assert np.array_equal(frame.depth()[1:], truth.depth[1:]) and not frame.depth()[0, :3].any()


@pytest.mark.parametrize("encoding", [Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_an_organised_cloud_gives_colour_depth_and_intrinsics(tmp_path, truth, colour_camera, encoding):
    points = (colour_camera.rays() * truth.depth[..., None] / 1000).reshape(-1, 3)
    points[:5] = np.nan
    cloud = PointCloud.from_xyzrgb_points(
        np.column_stack([points, PointCloud.encode_rgb(truth.rgb.reshape(-1, 3))]).astype("f4")
    )
    cloud.save(tmp_path / "loose.pcd", encoding)
    cloud.metadata.width, cloud.metadata.height = colour_camera.size
    cloud.save(tmp_path / "organised.pcd", encoding)
    (frame,), (cause,) = read(tmp_path)
    assert frame.camera == colour_camera and "not organised" in cause
    assert np.array_equal(frame.rgb(), truth.rgb) and np.array_equal(frame.depth()[1:], truth.depth[1:])


def test_the_real_cloud_is_a_kinects(samples):
    (frame,) = read_frames(samples / "recordings/milk_cartoon_all_small_clorox.pcd")
    assert frame.camera == Camera(525, 525, 319.5, 239.5, 640, 480) and 500 < np.median(frame.depth()) < 1500


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_colour_of_any_depth_in_a_16_bit_file_is_the_picture(tmp_path, truth, bits, grey):
    rgb = truth.rgb[..., [0, 0, 0]] if grey else truth.rgb
    save(tmp_path / "in/rgb/1.png", (rgb[..., 0] if grey else rgb).astype(np.uint16) << (bits - 8))
    save(tmp_path / "in/depth/1.png", truth.depth)
    assert np.array_equal(read_rgb(tmp_path / "in/rgb/1.png"), rgb)
    (sample,) = import_dataset("rgbd", tmp_path / "in", tmp_path / "out").dataset.samples("train")
    assert np.abs(cv2.imread(str(sample.rgb_path))[..., ::-1].astype(int) - rgb).mean() < 2


def test_a_folder_is_detected_on_past_a_cut_picture_and_in_any_format(
    tmp_path, truth, seen_by_detect, caplog
):
    for name, format in (("a.jfif", "JPEG"), ("b.jpg", "JPEG"), ("c.avif", "AVIF")):
        Image.fromarray(truth.rgb).save(tmp_path / name, format)
    (tmp_path / "b.jpg").write_bytes((tmp_path / "b.jpg").read_bytes()[:900])
    assert (
        len(seen_by_detect(".")) == len(seen_by_detect(".")) == 2 and "b.jpg: cannot be read" in caplog.text
    )


def test_relative_depth_is_never_taken_for_millimetres(
    tmp_path, save_set, seen_by_detect, cli, released_weights
):
    relative = {"depth": quantise_relative(np.arange(64 * 48.0).reshape(48, 64)), "depth_kind": "relative"}
    (sample,) = save_set(tmp_path / "set", [relative]).samples("train")
    pair = [path.relative_to(tmp_path) for path in (sample.rgb_path, sample.depth_path)]
    assert [call[2:] for call in seen_by_detect(*pair)] == [(sample.camera, "relative")]
    copy = shutil.copy(sample.depth_path, tmp_path)
    assert "--depth-kind relative" in cli("detect", "--weights", released_weights, pair[0], copy).stderr
    assert seen_by_detect(pair[0], copy, "--depth-kind", "relative")[0][3] == "relative"


def test_one_imports_output_is_not_the_next_ones_input(tmp_path, truth):
    save(tmp_path / "rgb/1.png", truth.rgb)
    save(tmp_path / "depth/1.png", truth.depth)
    results = [import_dataset("rgbd", tmp_path, tmp_path / "data" / name) for name in "ab"]
    assert [(result.photos, result.skipped) for result in results] == [({"train": 1}, [])] * 2
    assert len(read(tmp_path / "data")[0]) == 2  # which holds nothing but datasets


@pytest.mark.parametrize(
    ("photos", "depths", "expected"),
    [
        (["0_color.png"], ["0_depth.npy"], [0]),
        (["day1/1.png", "day2/1.png"], ["day1/1.png"], [0, None]),
        (["day1/1.png", "day2/2.png"], ["day1/2.png"], [None, None]),
        (["day1/1.png", "day2/1.png"], ["1.png"], [None, None]),
        (["train/1.png", "val/2.png"], ["2.tiff", "1.tiff"], [1, 0]),
        (["1305031102.175.png"], ["1305031102.120.png", "1305031102.170.png"], [1]),
    ],
)
def test_a_depth_folder_gives_each_photo_its_own_depth_or_none(
    tmp_path, save_photo, save_labelme, photos, depths, expected
):
    for name in ["always.png", *photos]:
        save_labelme(save_photo(tmp_path / "in" / name).with_suffix(".json"), ("a", 1, 1, 9, 9))
    for number, name in enumerate([*depths, "always.png"]):
        save(
            tmp_path / "elsewhere" / name,
            np.r_[[[65535] * 64], np.full((47, 64), 2000 + 4 * number)].astype("u2"),
        )
    (tmp_path / "K.txt").write_text("60 0 31\n0 60 23\n0 0 1")
    options = {"depth_dir": tmp_path / "elsewhere", "depth_scale": 0.25, "camera": tmp_path / "K.txt"}
    samples = import_dataset("labelme", tmp_path / "in", tmp_path / "out", **options).dataset
    found = {one.extra["source_file"]: one for split in samples.splits for one in samples.samples(split)}
    assert [found[name].depth()[9, 9] - 500 if name in found else None for name in photos] == expected
    assert all(one.camera.fx == 60 and not one.depth()[0].any() for one in found.values())


def test_an_export_finds_its_own_depth_whatever_the_order_of_ids(tmp_path, save_set):
    pictures = [{"id": id, "depth": np.full((48, 64), 500 + id)} for id in (3, 1, 2)]
    dataset = save_set(tmp_path / "set", pictures)
    export_dataset("labelme", dataset.root, tmp_path / "drawn")
    back = import_dataset(
        "labelme", tmp_path / "drawn", tmp_path / "back", depth_dir=dataset.root / "depth"
    ).dataset
    assert [one.depth()[0, 0] for one in back.samples("train")] == [501, 502, 503]
    assert back.samples("train")[0].camera == dataset.samples("train")[0].camera


def test_a_cut_exr_is_refused_with_nothing_on_standard_output(tmp_path, truth, capfd):
    save(tmp_path / "rgb/1.png", truth.rgb)
    save(path := tmp_path / "depth/1.exr", truth.depth.astype(np.float32))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=r"1\.exr: .*cut short or damaged"):
        import_dataset("rgbd", tmp_path, tmp_path / "out")
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("kind", "encodings"), [("bag", 1), ("millimetres", 0), ("tenths", 1)])
def test_an_import_decodes_depth_once_and_encodes_it_at_most_once(
    tmp_path, truth, save_bag, monkeypatch, kind, encodings
):
    if kind == "bag":
        words, options = ("rgbd", save_bag(tmp_path / "take.bag", 1)), {}
    else:
        units = 10 if kind == "tenths" else 1
        save(tmp_path / "in/1.png", truth.rgb)
        save(tmp_path / "in/1.json", {"shapes": []})
        save(tmp_path / "depth/1.png", truth.depth * units)
        words = "labelme", tmp_path / "in"
        options = {"depth_dir": tmp_path / "depth", "depth_scale": 1 / units, "aligned": True}
    calls = []
    for module, name in ((cv2, "imdecode"), (images.zlib_ng, "compress")):
        plain = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, f=plain, name=name: calls.append(name) or f(*given))
    (sample,) = import_dataset(*words, tmp_path / "out", **options).dataset.samples("train")
    assert Counter(calls) == Counter(imdecode=1, compress=encodings)
    assert (np.abs(sample.depth().astype(int) - truth.depth) <= 1).mean() > 0.96
