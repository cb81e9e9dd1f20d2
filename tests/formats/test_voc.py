def save_voc(path, size=(64, 48), xmax="20"):
    corners = f"<bndbox><xmin>1</xmin><ymin>11</ymin><xmax>{xmax}</xmax><ymax>48</ymax></bndbox>"
    head = "<part><name>head</name><bndbox><xmin>2</xmin><xmax>5</xmax></bndbox></part>"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"<annotation><filename>{path.stem}.jpg</filename><size><width>{size[0]}</width><height>{size[1]}</height>"
        f"</size><object>{head}<name>person</name><difficult>1</difficult>{corners}</object></annotation>",
        encoding="utf-8-sig",
    )


def test_the_devkit_layout(tmp_path, save_photo, read_source):
    for stem in "abc":
        save_voc(tmp_path / f"Annotations/{stem}.xml")
        save_photo(tmp_path / f"JPEGImages/{stem}.jpg")
        save_photo(tmp_path / f"SegmentationClass/{stem}.png")
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    for name, stems in {
        "train": "a",
        "val": "b\r\n",
        "trainval": "a\nb",
        "test": "c",
        "train_val": "c -1",
    }.items():
        (tmp_path / f"ImageSets/Main/{name}.txt").write_text(stems)
    for top in (tmp_path, tmp_path / "Annotations"):
        found, _, skipped = read_source("voc", top)
        assert [sample.split for sample in found] == ["train", "val", "test"] and not skipped
        assert {sample.rgb_path.parent.name for sample in found} == {"JPEGImages"}
        (person,) = found[0].instances
        assert (person.label, person.box_xyxy, person.crowd) == ("person", (0, 10, 20, 48), True)


def test_broken_files_are_listed_with_their_causes(tmp_path, save_photo, read_source):
    for stem in "abcd":
        save_photo(tmp_path / f"{stem}.jpg")
    save_voc(tmp_path / "a.xml", size=(0, 0))  # as labelImg writes at times
    save_voc(tmp_path / "b.xml", size=(640, 480))
    save_voc(tmp_path / "c.xml", xmax="wide")
    (tmp_path / "d.xml").write_text("<annotation><object>")
    found, _, (resized, wordy, cut) = read_source("voc", tmp_path)
    assert [sample.rgb_path.stem for sample in found] == ["a"]
    assert "640 x 480" in resized and "<xmax> is 'wide'" in wordy and "cannot be parsed" in cut
