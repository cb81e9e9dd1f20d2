import colorsys
from random import Random

import numpy as np
import pytest
import trimesh

from rgbd_data.synth import generate
from rgbd_data.synth.assets.build import build_assets
from rgbd_data.synth.assets.materials import part_material
from rgbd_data.synth.cad import load_parts

YELLOW, GREY = (240, 200, 30), (128, 128, 128)


def drawn_colours(folder, own, other, other_extents=(40, 20, 10)):
    """The main colours, in HSV, that a block of colour `own` gets beside another class's block."""
    for name, colour, extents in (("own", own, (10, 40, 20)), ("other", other, other_extents)):
        mesh = trimesh.creation.box(extents)
        if colour:
            mesh.visual.vertex_colors = (*colour, 255)
        mesh.export(folder / f"{name}.{'ply' if colour else 'stl'}")
    asset, rng = build_assets(load_parts(folder))[1][1], Random(0)
    return np.array([colorsys.rgb_to_hsv(*part_material(rng, asset).palette[0]) for _ in range(1000)])


def yellowish(hsv):
    return (np.abs(360 * hsv[:, 0] - 49) < 25) & (hsv[:, 1] > 0.3)


def test_a_stated_grey_is_the_usual_colour_and_never_becomes_its_twins(tmp_path):
    hsv = drawn_colours(tmp_path, GREY, YELLOW)
    assert 0.6 < np.isclose(hsv[:, 1:], (0, 128 / 255)).all(1).mean() < 0.8
    assert not yellowish(hsv).any()


@pytest.mark.parametrize(
    ("extents", "is_twin"), [((40, 20, 10), True), ((60, 30, 15), True), ((40, 40, 10), False)]
)
def test_bare_cad_avoids_the_colour_of_a_twin_of_any_size_and_of_no_other_part(tmp_path, extents, is_twin):
    assert yellowish(drawn_colours(tmp_path, None, YELLOW, extents)).any() != is_twin


def test_bare_cad_is_never_the_grey_of_its_twin(tmp_path):
    _, saturation, value = drawn_colours(tmp_path, None, GREY).T
    assert not ((saturation < 0.15) & (np.abs(value - 0.5) < 0.18)).any()


@pytest.mark.parametrize("options", [{}, {"sensor": "kinect"}, {"distance": "300:600"}], ids=str)
def test_a_set_records_its_origin_and_the_material_that_each_part_was_drawn_in(
    blocks, tmp_path, records, options
):
    generate(blocks, 10, tmp_path / "set", size=64, placement="surface", workers=1, **options)
    images = records(tmp_path / "set")
    assert {
        (one["generated"], one["exact_depth"], one["true_scale"], one["exhaustive"]) for one in images
    } == {(True, "sensor" not in options, "distance" in options, True)}
    materials = {label["material"] for image in images for label in image["annotations"]}
    assert materials == {"plastic", "metal", "painted", "rubber"}
