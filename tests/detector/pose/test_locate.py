import numpy as np
import pytest

from rgbd_data.camera import Camera
from rgbd_data.depth.sensor import add_sensor_noise
from rgbd_data.detector.inference.proposals import Proposal
from rgbd_data.detector.pose.locate import locate

CAMERA = Camera.from_field_of_view(20, 160, 120)
V, U = np.indices((120, 160))
RADIUS = np.hypot(U - 100, V - 50)
WASHER = (RADIUS > 15) & (RADIUS <= 20)  # a third of its box
BOX = np.array([80, 30, 121, 71])


def table(tilt=0.0):
    return 500 / (1 + tilt * (V - 50) / CAMERA.fy)


@pytest.mark.parametrize("tilt", [0, 1.2])
@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("mask", [None, WASHER[30:71, 80:121].astype(np.float32)])
def test_a_rings_position_is_on_the_ring_and_not_in_its_hole(tilt, noisy, mask):
    depth = np.rint(table(tilt) - 12 * WASHER).astype(np.uint16)
    if noisy:
        depth = add_sensor_noise(depth, CAMERA.fx, "kinect", np.random.default_rng(0))
    position = locate(Proposal(BOX, mask=mask), depth, CAMERA)
    ((u, v),) = np.rint(CAMERA.project(position[None])).astype(int)
    assert WASHER[v, u] and position[2] == pytest.approx(table(tilt)[v, u] - 12, abs=3)


def test_something_that_passes_in_front_is_left_out():
    depth = np.where(np.abs(U - 95) < 10, 400, table() - 12 * WASHER)
    assert locate(Proposal(BOX), depth, CAMERA)[2] == 488


def test_a_part_with_no_readings_has_no_position():
    assert np.isnan(locate(Proposal(BOX), table() * ~WASHER, CAMERA)).all()
    assert np.isnan(locate(Proposal(BOX), 0 * table(), CAMERA)).all()


def test_a_part_flatter_than_the_depth_can_tell_lies_on_the_table():
    assert locate(Proposal(BOX), table(), CAMERA)[2] == 500


def test_a_box_over_the_whole_frame_or_one_pixel_has_a_position():
    for box in ([0, 0, 160, 120], [159, 119, 160, 120]):
        assert locate(Proposal(np.array(box)), table(), CAMERA)[2] == 500
