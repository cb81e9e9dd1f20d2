import shutil

import pytest

from rgbd_data.report.page import write_report

MARKUP = '</script><img src=x onerror=alert(1)><!-- $style & "гайка"'

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_report(browser):
    """The test fails if the page has an error, or asks for anything but itself."""
    context, trouble = browser.new_context(offline=True), []

    def show(*arguments, **options):
        url, page = write_report(*arguments, **options).path.as_uri(), context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.goto(url)
        return page

    yield show
    context.close()
    assert trouble == []


def test_each_toggle_shows_and_hides_its_layer(open_report, write_set, block):
    page = open_report(write_set([[block("nut")]] * 2))
    layers = {"colour": "img.colour", "depth": "img.depth", "boxes": "rect", "masks": "path"}
    assert [page.locator(f"#cards {layer}").count() for layer in layers.values()] == [2, 0, 2, 0]
    for toggle, layer in layers.items():
        page.uncheck(f"#{toggle}")
        assert page.locator(f"#cards {layer}").count() == 0
        page.check(f"#{toggle}")
        assert page.locator(f"#cards {layer}").first.is_visible()
    assert set(page.evaluate("[...document.images].map((image) => image.naturalWidth)")) == {100}


def test_boxes_and_masks_lie_on_their_pixels(open_report, write_set, block):
    page = open_report(write_set([[block("nut", x=10, y=30, side=20)]]))
    page.check("#masks")
    page.click(".card")
    picture, box, mask = (
        page.locator(f"#zoom {tag}").evaluate("(element) => element.getBoundingClientRect().toJSON()")
        for tag in ("img", "rect", "path")
    )
    scale = picture["width"] / 100
    for drawn in (box, mask):
        place = drawn["x"] - picture["x"], drawn["y"] - picture["y"], drawn["width"], drawn["height"]
        assert [value / scale for value in place] == pytest.approx([10, 30, 20, 20], abs=1.1)


def test_the_filters_narrow_the_gallery_and_the_charts(open_report, write_set, block):
    page = open_report(
        write_set([[block("nut")]] * 50 + [[block("nut"), block("bolt", 50, side=40)]] * 3, val=1)
    )
    assert page.locator(".card").count() == 48
    page.click("#more")
    assert (page.locator(".card").count(), page.locator("#chart-size rect").count()) == (53, 2)
    page.select_option("#class", label="bolt")
    assert page.locator("#cards text").all_text_contents() == ["bolt"] * 3
    assert page.locator("#chart-size rect title").text_content().startswith("set: 3 from")
    page.select_option("#split", "val")
    assert page.locator(".card .file").all_text_contents() == ["rgb/000/000053.jpg"]
    assert "No poses" in page.inner_text("#chart-viewpoint")


def test_detections_stand_beside_the_truth_and_sets_over_each_other(open_report, write_set, block):
    stray = {"label": "nut", "score": 0.8, "box_xyxy": (60, 0, 80, 20)}
    other = write_set([[block("nut", side=40)]])
    page = open_report(write_set([[block("nut")]]), detect=lambda samples: [[stray]], compare=other)
    truth, detections = page.locator(".pane").all()
    assert truth.locator(".missed text").text_content() == "nut"
    assert detections.locator(".false text").text_content() == "nut 0.80"
    assert [page.locator(f"#chart-size rect.{which}").count() for which in ("ours", "theirs")] == [1, 1]
    assert "too small" in page.inner_text("#gaps")


def test_class_and_file_names_stay_text(open_report, write_set, block):
    root = write_set([[block(MARKUP)]] * 2, name="a&amp;b #1")
    path = root / "annotations/train.json"
    path.write_text(path.read_text().replace("000002.jpg", "<img src=y>.jpg"))
    page = open_report(root, compare=root)
    assert page.inner_text("h1") == "a&amp;b #1"
    for place in ("#class", "#chart-class", "#cards", "#gaps"):
        assert MARKUP in page.text_content(place)
    for place in ("#findings", "#cards"):
        assert "rgb/000/<img src=y>.jpg" in page.inner_text(place)
    assert page.locator("img").count() == 1


def test_a_set_with_no_labels_opens(open_report, write_set):
    page = open_report(write_set([[]]))
    assert "no-boxes" in page.inner_text("#findings")
    assert page.locator("#cards img").count() == 1
