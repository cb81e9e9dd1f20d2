import socket

import pytest

from rgbd_data.dataset import Dataset
from rgbd_data.depth import estimator
from rgbd_data.errors import InputError
from rgbd_data.outdoor.build import build_outdoor
from rgbd_data.outdoor.sources.download import Downloader

BOXES = "validation-annotations-bbox.csv"


@pytest.fixture
def host(mirror, open_images):
    kinds = [
        [("Person", 0, 0.5, 0, 0.5), ("Tree", 0, 1, 0, 1)],
        [("Zebra", 0, 0.5, 0, 0.5)],
        [("Car", 0, 0.5, 0, 0.5)],
    ]
    mirror.publish(open_images({f"{number:016x}": kinds[number % 3] for number in range(60)}))
    return mirror


def chosen(out):
    dataset = Dataset(out)
    return [sample.extra["source_id"] for split in dataset.splits for sample in dataset.samples(split)]


def test_only_chosen_photos_are_downloaded_and_only_once(host, tmp_path, folder_bytes):
    built = build_outdoor(tmp_path / "a", mirror=host.url, n=27, depth=None)
    assert built.written.photos == {"train": 15, "test": 12}
    assert [set(boxes.values()) for boxes in built.boxes.values()] == [{5}, {4}]
    build_outdoor(tmp_path / "b", mirror=host.url, n=27, depth=None)
    assert sorted(host.photos_asked_for()) == sorted(chosen(tmp_path / "a"))
    assert folder_bytes(tmp_path / "a") == folder_bytes(tmp_path / "b")
    build_outdoor(tmp_path / "c", mirror=host.url, n=27, depth=None, seed=1)
    assert set(chosen(tmp_path / "c")) != set(chosen(tmp_path / "a"))


def test_real_files_arrive_through_404_503_and_cut_connections(
    mirror, samples, tmp_path, cli, tiny_depth_model
):
    mirror.publish(samples / "formats/open-images")
    mirror.faults |= {
        BOXES: [503, "cut"],
        "0001eeaf4aed83f9.jpg": ["cut", 503],
        "0009bad4d8539bb4.jpg": [404],
    }
    result = cli(
        "outdoor", "build", "--mirror", mirror.url, "--depth", tiny_depth_model, "--out", tmp_path / "out"
    )
    assert result.exit_code == 0 and sorted(chosen(tmp_path / "out")) == [
        "0001eeaf4aed83f9",
        "001083f05db4352b",
    ]
    assert "0009bad4d8539bb4.jpg is gone (HTTP 404)" in (tmp_path / "out/skipped.csv").read_text("utf-8")
    assert mirror.files["0001eeaf4aed83f9.jpg"].read_bytes() in [
        p.read_bytes() for p in tmp_path.glob("out/rgb/*/*")
    ]


@pytest.mark.parametrize("faults", [["cut"], ["cut", 503, "cut"], ["cut", "no ranges"], ["cut", 416]])
def test_a_cut_download_goes_on_where_it_stopped(host, faults):
    host.faults[BOXES] = list(faults)
    with Downloader(host.url) as downloader:
        path = downloader.fetch(f"{host.url}/{BOXES}")
    data = host.files[BOXES].read_bytes()
    assert path.read_bytes() == data and host.requests[1] == (BOXES, f"bytes={len(data) // 2}-")


def test_failed_photos_are_replaced_and_a_resumed_build_keeps_that_choice(
    host, tmp_path, tiny_depth_model, depth_calls, monkeypatch
):
    build_outdoor(tmp_path / "plain", mirror=host.url, n=12, depth=None)
    gone, busy, garbled = chosen(tmp_path / "plain")[:3]
    monkeypatch.setenv("RGBD_DATA_CACHE", str(tmp_path / "other cache"))
    host.faults |= {f"{gone}.jpg": [404], f"{busy}.jpg": [503] * 6, f"{garbled}.jpg": ["garbage"]}
    options = {"mirror": host.url, "n": 12, "depth": tiny_depth_model, "device": "cpu"}
    depth_calls.stop_after = 5
    with pytest.raises(KeyboardInterrupt):
        build_outdoor(tmp_path / "out", **options)
    built = build_outdoor(tmp_path / "out", **options)  # by now the host would serve all three
    assert {skipped.file for skipped in built.written.skipped} == {gone, busy, garbled}
    assert len(set(chosen(tmp_path / "out")) - {gone, busy, garbled}) == 12 == len(depth_calls)


def test_a_host_that_fails_throughout_stops_the_build(host, tmp_path):
    host.faults |= {name: [503] * 9 for name in host.files if name.endswith(".jpg")}
    with pytest.raises(InputError, match=r"HTTP 503.*run this again"):
        build_outdoor(tmp_path / "out", mirror=host.url, n=30, depth=None)
    assert not (tmp_path / "out").exists()


def test_no_network_names_the_local_options(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("outdoor", "build", "--mirror", url, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "cannot reach 127.0.0.1" in result.stderr
    assert all(option in result.stderr for option in ("--open-images", "--places", "--images"))


def test_with_no_options_it_asks_for_the_published_files(host, tmp_path, cli, monkeypatch, tiny_depth_model):
    urls, attempt = [], Downloader._attempt

    def on_loopback(self, url, path):
        urls.append(url)
        attempt(self, f"{host.url}/{url.rpartition('/')[2]}", path)

    monkeypatch.setattr(Downloader, "_attempt", on_loopback)
    monkeypatch.setitem(estimator.MODELS, "dpt-hybrid", str(tiny_depth_model))
    monkeypatch.chdir(tmp_path)
    assert cli("outdoor", "build").exit_code == 0
    assert "https://storage.googleapis.com/openimages/v5/test-annotations-bbox.csv" in urls
    assert "https://open-images-dataset.s3.amazonaws.com/validation/0000000000000000.jpg" in urls
    assert Dataset("data/outdoor").samples("test")[0].depth_kind == "relative"


def test_a_folder_of_other_files_is_refused_before_any_download(host, tmp_path):
    with pytest.raises(InputError, match="holds other files"):
        build_outdoor(tmp_path / "open-images", mirror=host.url, depth=None)
    assert not host.requests
