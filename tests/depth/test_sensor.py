import numpy as np
import pytest

from rgbd_data.depth.sensor import Surfaces, add_sensor_noise


def measure(depth, sensor="kinect", **options):
    return add_sensor_noise(np.asarray(depth, np.uint16), 580, sensor, np.random.default_rng(0), **options)


@pytest.mark.parametrize(("sensor", "sigma_at_1m"), [("kinect", 1.9), ("realsense", 3.8)])
def test_noise_has_the_published_size_and_grows_with_distance_squared(sensor, sigma_at_1m):
    near, far = (measure(np.full((200, 200), z), sensor) for z in (1000, 2000))
    assert near.mean() == pytest.approx(1000, abs=0.5)
    assert near.std() == pytest.approx(sigma_at_1m, rel=0.2)
    assert far.std() == pytest.approx(4 * near.std(), rel=0.15)


def test_kinect_depth_comes_in_disparity_steps():
    steps = np.diff(np.unique(measure(np.full((100, 100), 3000))))
    assert steps == pytest.approx(3000**2 / (580 * 75 * 8), abs=2)


def test_a_near_object_casts_a_shadow_on_one_side():
    depth = np.full((60, 200), 1500)
    depth[:, 100:140] = 750
    lost = (measure(depth) == 0).mean(axis=0)
    assert lost[:120].sum() == pytest.approx(580 * 75 * (1 / 750 - 1 / 1500), abs=3)
    assert 0.5 < lost[120:].sum() < 3  # the edge alone


@pytest.mark.parametrize(("degrees", "low", "high"), [(55, 0, 0.01), (87, 0.9, 1)])
def test_grazing_surfaces_drop_out(degrees, low, high):
    rows = np.arange(40)[:, None] * np.ones(80)
    depth = 1000 * np.exp(rows * np.tan(np.radians(degrees)) / 580)
    assert low <= (measure(depth) == 0)[2:-2].mean() <= high


def test_the_range_scales_with_the_scene_and_holes_stay_holes():
    depth = np.full((40, 40), 150)
    depth[10:20, 10:20] = 0
    assert not measure(depth).any()
    scaled = measure(depth, scale=0.15)
    assert not scaled[10:20, 10:20].any()
    assert np.median(scaled[25:]) == 150


@pytest.mark.parametrize(
    ("level", "material", "low", "high"),
    [
        (180, "plastic", 0, 0),
        (180, "metal", 0.2, 0.7),
        (4, "wood", 0.3, 0.8),
        (25, "metal", 0.7, 1),
        (4, None, 0, 0),
    ],
)
def test_metal_and_dark_surfaces_lose_readings(level, material, low, high):
    surfaces = Surfaces(
        np.full((100, 100, 3), level, np.uint8), np.ones((100, 100), int), ["metal", material]
    )
    assert low <= (measure(np.full((100, 100), 1000), surfaces=surfaces) == 0).mean() <= high


def test_smoothed_depth_has_ramps_for_edges_fattens_near_things_and_flattens_thin_ones():
    depth = np.full((120, 300), 400)
    depth[:, 40:120], depth[:, 220:222] = 360, 360
    depth[:10] = 0
    measured = measure(depth, "smoothed")
    assert ((measured == 0) == (depth == 0)).all()
    profile = measured[10:].mean(axis=0)
    assert profile[[5, 80, 170]] == pytest.approx([400, 362, 400], abs=3)
    assert np.abs(np.diff(profile)).max() < 6 and (profile[:170] < 380).sum() > 82
    assert profile[221] > 370
