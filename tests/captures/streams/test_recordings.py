import json
import tracemalloc

import cv2
import numpy as np
import pytest

from rgbd_data.captures import read_frames
from rgbd_data.captures.streams.recording import Stamped, paired
from rgbd_data.importing import import_dataset

CONTAINERS = ["take.bag", "take-mcap", "take-sqlite"]
REAL_BAG = "recordings/single_depth_color_640x480.bag"


def read(path, **options):
    causes = []
    return list(read_frames(path, skip=lambda _, cause: causes.append(cause), **options)), causes


@pytest.mark.parametrize(
    ("compressed", "metres"), [(False, False), (False, True), (True, False), (True, True)]
)
@pytest.mark.parametrize("name", CONTAINERS)
def test_each_container_gives_registered_frames(
    tmp_path, save_bag, view, colour_camera, name, compressed, metres
):
    frames, causes = read(save_bag(tmp_path / name, 5, compressed, metres), every=2)
    truth = view(colour_camera)
    assert [frame.rgb()[0, 0, 0] for frame in frames] == [0, 20, 40] and not causes
    assert frames[0].camera == colour_camera and np.array_equal(frames[0].rgb()[8:], truth.rgb[8:])
    assert (np.abs(frames[0].depth().astype(int) - truth.depth) <= 1).mean() > 0.96


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_cut_recording_gives_its_good_frames_and_names_the_cause(tmp_path, save_bag, cli, name):
    path = save_bag(tmp_path / name, 20)
    file = path if path.is_file() else max(path.iterdir(), key=lambda file: file.stat().st_size)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    result = import_dataset("rgbd", path, tmp_path / "out")
    greys = [round(sample.rgb()[2, 2, 0] / 10) for sample in result.dataset.samples("train")]
    assert greys == list(range(len(greys))) and 10 <= len(greys) < 14
    assert "cut short or damaged" in result.skipped[-1].cause
    file.write_bytes(file.read_bytes()[:60])
    failed = cli("import", "rgbd", path, "--out", tmp_path / "none")
    assert failed.exit_code == 1 and "no whole message" in failed.stderr


def test_two_cameras_must_be_told_apart_by_their_topics(tmp_path, save_bag):
    path = save_bag(tmp_path / "take.bag", spaces=("/left", "/right"))
    assert "--topics COLOUR,DEPTH; its image topics are /left/color/image_raw" in read(path)[1][0]
    assert len(read(path, topics=["right/color/image_raw", "/right/depth/image_rect_raw"])[0]) == 3


def test_depth_that_cannot_be_registered_is_refused_until_a_calibration_is_given(
    tmp_path, save_bag, colour_camera, depth_camera
):
    frames, (cause,) = read(path := save_bag(tmp_path / "take.bag", tf=False))
    assert not frames and "align depth to colour" in cause
    link = {"rotation": np.eye(3).tolist(), "translation": [15, 0, 0]}
    both = {"color": vars(colour_camera), "depth": vars(depth_camera), "depth_to_color": link}
    (tmp_path / "both.json").write_text(json.dumps(both))
    given, recorded = (
        read(*pair[:1], camera=pair[1])[0][0].depth()
        for pair in ((path, tmp_path / "both.json"), (save_bag(tmp_path / "tf.bag"), None))
    )
    assert (given == recorded).mean() > 0.999


def test_frames_pair_by_stamp_when_streams_lag_drop_frames_or_differ_in_rate():
    colours = [(n / 30, 0, Stamped(n / 30, n)) for n in range(30) if n != 12]
    depths = [(n / 30 + 0.2, 1, Stamped(n / 30 + 0.005, n)) for n in range(0, 30, 3)]
    pairs = list(paired((stream, stamped) for _, stream, stamped in sorted(colours + depths)))
    assert pairs == [(n, n) for n in range(0, 30, 3) if n != 12]


def test_memory_does_not_grow_with_a_recordings_length(tmp_path, save_bag):
    def peak_bytes(count):
        path = save_bag(tmp_path / f"{count}.bag", count, scale=2)
        tracemalloc.start()
        assert sum(frame.depth().size > 0 for frame in read_frames(path)) == count
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(2)
    assert peak_bytes(400) < 1.5 * peak_bytes(100)


@pytest.fixture
def playback(samples, monkeypatch):
    """`realsense` plays the real recording back, through the driver."""
    rs = pytest.importorskip("pyrealsense2", reason="the realsense extra is not installed")

    class Playback(rs.pipeline):
        def start(self, config):
            config.enable_device_from_file(str(samples / REAL_BAG))
            profile = super().start(config)
            profile.get_device().as_playback().set_real_time(False)  # or its repeats are dropped
            return profile

    monkeypatch.setattr(rs, "pipeline", Playback)
    return rs


def test_the_real_recording_agrees_with_the_drivers_own_alignment(samples, playback, tmp_path):
    (frame,) = read_frames(samples / REAL_BAG)
    (sample,) = import_dataset("rgbd", samples / REAL_BAG, tmp_path / "out").dataset.samples("train")
    assert (sample.depth_kind, round(sample.camera.fx, 1), round(sample.camera.cy, 1)) == (
        "metric",
        613.2,
        239.2,
    )
    assert np.array_equal(sample.depth(), frame.depth())
    for _ in range(5):  # on a busy machine the player may pass the file's only pair before it is slowed
        pipeline = playback.pipeline()
        pipeline.start(playback.config())
        arrived, pair = pipeline.try_wait_for_frames()  # which may hold the file's other depth picture
        if arrived:
            break
        pipeline.stop()
    ours = frame.registration(np.array(pair.get_depth_frame().get_data()))
    theirs = np.array(playback.align(playback.stream.color).process(pair).get_depth_frame().get_data())
    pipeline.stop()

    def agreeing(ours, other):
        """The share of our readings that theirs has within a pixel. It keeps the depth camera's z."""
        square, ours = np.ones((3, 3), np.uint8), ours.astype(float)
        low, high = cv2.erode(np.where(other, other, 65535), square), cv2.dilate(other, square)
        return ((0.985 * low <= ours) & (ours <= 1.015 * high))[ours > 0].mean()

    assert agreeing(ours, theirs) > 0.999 and agreeing(np.roll(ours, 2, 1), theirs) < 0.999
    assert (ours > 0).mean() == pytest.approx((theirs > 0).mean(), abs=0.01)


def test_the_drivers_newer_format_gives_the_same_frame(samples, playback, tmp_path):
    playback.context().convert_bag_to_db3(str(samples / REAL_BAG), str(tmp_path / "take.db3"))
    (old,), (new,) = (read_frames(path) for path in (samples / REAL_BAG, tmp_path / "take.db3"))
    assert np.array_equal(new.rgb(), old.rgb()) and (new.depth() == old.depth()).mean() > 0.99
    np.testing.assert_allclose(new.camera.K, old.camera.K, atol=1e-5)


def test_a_live_camera_is_imported_and_detected_on(
    samples, playback, cli, released_weights, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert "--n" in cli("import", "rgbd", "realsense").stderr
    live = import_dataset("rgbd", "realsense", "live", n=2).dataset.samples("train")
    (recorded,) = read_frames(samples / REAL_BAG)
    assert len(live) == 2 and live[0].camera == recorded.camera
    assert np.median(np.abs(live[0].depth().astype(int) - recorded.depth())) < 15
    lines = cli("detect", "realsense", "--weights", released_weights, "--n", 2).stdout.splitlines()
    assert [json.loads(line)["name"] for line in lines] == ["000001", "000002"] and not (
        tmp_path / "runs"
    ).exists()
