import json
import shutil

import pytest
from PIL import Image, ImageOps
from pycocotools.coco import COCO

from rgbd_data.dataset import Dataset
from rgbd_data.errors import InputError
from rgbd_data.outdoor.build import build_outdoor


def everything(out):
    dataset = Dataset(out)
    return [sample for split in dataset.splits for sample in dataset.samples(split)]


def test_all_the_real_sources_together(samples, tmp_path, cli, save_labelme):
    formats, out = samples / "formats", tmp_path / "out"
    places = shutil.copytree(formats / "places365", tmp_path / "places", copy_function=shutil.copyfile)
    (places / "val_256").chmod(0o755)
    for photo in list(places.glob("val_256/*.jpg")):
        save_labelme(photo.with_suffix(".json"), ("person", 10, 10, 50, 90))
    own = [word for folder in (samples / "outdoor", formats / "labelme") for word in ("--images", folder)]
    result = cli(
        "outdoor",
        "build",
        "--open-images",
        formats / "open-images",
        "--places",
        places,
        *own,
        "--depth",
        "none",
        "--out",
        out,
    )
    assert result.exit_code == 0 and "all that are usable, of 1,819" in result.stdout
    assert "imbalance" in result.stdout and "traffic light 38" in result.stdout
    by_source = {}
    for sample in everything(out):
        by_source.setdefault(sample.extra["source"], {})[sample.extra["source_file"]] = sample
    assert len(by_source["outdoor"]) == 153
    assert sorted(name[-9:-4] for name in by_source["Places365"]) == ["00004", "00005", "36497"]
    assert [one.label for one in by_source["Open Images"]["0000048549557964.jpg"].instances] == [
        "vehicle"
    ] * 4
    twins = [
        sample.split for name, sample in by_source["labelme"].items() if name.endswith("2011_000025.jpg")
    ]
    assert len(twins) == 2 and len(set(twins)) == 1
    assert [category["name"] for category in COCO(out / "annotations/test.json").cats.values()] == [
        "human",
        "animal",
        "vehicle",
    ]
    assert (
        "not the authors' set" in (out / "README.md").read_text()
        and Image.open(out / "contact-sheet.jpg").width > 1000
    )


def test_real_photos_to_spare_give_balanced_splits(samples, tmp_path):
    built = build_outdoor(tmp_path / "out", images=[samples / "outdoor"], n=60, depth=None)
    assert built.written.photos == {"train": 33, "test": 27}
    assert all(max(boxes.values()) <= 1.1 * min(boxes.values()) for boxes in built.boxes.values())


@pytest.mark.parametrize("n", [14, 30, 99])
def test_near_duplicates_share_a_split(tmp_path, save_photo, save_labelme, n):
    for seed in range(12):
        picture = Image.open(save_photo(tmp_path / f"in/{seed}-a.jpg", seed, (200, 160)))
        picture.crop((4, 3, 198, 158)).resize((100, 80)).save(tmp_path / f"in/{seed}-b.jpg", quality=40)
        ImageOps.mirror(picture).save(tmp_path / f"in/{seed}-c.jpg")
        for copy in "abc":
            save_labelme(tmp_path / f"in/{seed}-{copy}.json", (("man", "cow", "bus")[seed % 3], 1, 1, 30, 30))
    build_outdoor(tmp_path / "out", images=[tmp_path / "in"], n=n, depth=None)
    found = everything(tmp_path / "out")
    homes = {(sample.extra["source_file"].partition("-")[0], sample.split) for sample in found}
    assert (
        len(found) == min(n, 36)
        and len(homes) == len(dict(homes))
        and len({split for _, split in homes}) == 2
    )


@pytest.fixture
def wildlife(tmp_path, save_photo):
    for seed in range(4):
        save_photo(tmp_path / f"wild/images/{seed}.jpg", seed)
        (tmp_path / "wild/labels").mkdir(exist_ok=True)
        (tmp_path / f"wild/labels/{seed}.txt").write_text(f"{seed % 2} .5 .5 .2 .2")
    return {"images": [tmp_path / "wild/images"], "labels": [tmp_path / "wild/labels"]}


def test_a_wildlife_set_is_labelled_for_animals_only(wildlife, tmp_path):
    (tmp_path / "wild/data.yaml").write_text("names: [zebra, okapi]")
    (tmp_path / "wild/images/2.jpg").write_bytes((tmp_path / "wild/images/2.jpg").read_bytes()[:-300])
    built = build_outdoor(tmp_path / "out", depth=None, **wildlife)
    (sample,) = everything(tmp_path / "out")
    assert sample.labelled == ["animal"] and sample.extra["source"] == "wild"
    assert built.unmapped == {"okapi": 2} and "truncated" in built.written.skipped[0].cause


def test_bare_class_numbers_need_a_class_map(wildlife, tmp_path):
    with pytest.raises(InputError, match="--class-map can give them: 0 2, 1 2"):
        build_outdoor(tmp_path / "out", depth=None, **wildlife)
    (tmp_path / "map.json").write_text(json.dumps({"animal": [0, 1]}))
    build_outdoor(tmp_path / "out", depth=None, class_map=tmp_path / "map.json", **wildlife)
    assert len(everything(tmp_path / "out")) == 4


def test_a_second_set_reuses_the_depth_of_the_first(wildlife, tmp_path, tiny_depth_model, depth_calls):
    (tmp_path / "wild/classes.txt").write_text("zebra\nrhino")
    for seed in (0, 1):
        build_outdoor(tmp_path / str(seed), depth=tiny_depth_model, seed=seed, **wildlife)
    assert len(depth_calls) == 4 and all(
        sample.depth().shape == (48, 64) for sample in everything(tmp_path / "1")
    )


def test_a_users_photo_is_dropped_only_on_evidence_of_indoors(tmp_path, save_photo, save_labelme):
    for seed, others in enumerate([[], ["sofa"], ["sofa", "road"]]):
        save_photo(tmp_path / f"in/{seed}.jpg", seed)
        save_labelme(tmp_path / f"in/{seed}.json", *[(label, 1, 1, 30, 30) for label in ["person", *others]])
    build_outdoor(tmp_path / "out", images=[tmp_path / "in"], depth=None)
    assert sorted(sample.extra["source_file"] for sample in everything(tmp_path / "out")) == [
        "0.jpg",
        "2.jpg",
    ]


def test_places_categories_come_from_folders_with_labels_kept_apart(tmp_path, save_photo, save_labelme):
    folders = ["data_256/s/stadium/soccer", "data_256/k/kitchen", "train/stadium-soccer", "misc"]
    for seed, folder in enumerate(folders):
        save_photo(tmp_path / "places" / folder / "00000001.jpg", seed)
        save_labelme(tmp_path / "marks" / folder / "00000001.json", ("person", 1, 1, 30, 30))
    (tmp_path / "places/IO_places365.txt").write_text("/k/kitchen 1\r\n/s/stadium/soccer 2\r\n")
    built = build_outdoor(
        tmp_path / "out", places=tmp_path / "places", labels=[tmp_path / "marks"], depth=None
    )
    kept = sorted(sample.extra["source_file"] for sample in everything(tmp_path / "out"))
    assert kept == [f"{folder}/00000001.jpg" for folder in folders[::2]]
    assert "category" in built.written.skipped[0].cause
