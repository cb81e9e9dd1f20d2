import cv2
import numpy as np
import pytest

from rgbd_data.camera import Camera
from rgbd_data.errors import InputError

CAMERA = Camera(600, 610, 320.5, 241, 640, 480)


def test_resizing_keeps_pixel_edges_and_fitting_keeps_square_pixels():
    corner = np.linalg.solve(CAMERA.K, (639.5, 479.5, 1))
    assert CAMERA.resized(100, 50).K @ corner == pytest.approx((99.5, 49.5, 1))
    assert CAMERA.fitted(240, 240).K @ corner == pytest.approx((279.5, 239.5, 1))


@pytest.mark.parametrize(
    ("distortion", "fisheye"),
    [((-0.35, 0.1), False), ((0.7, -2.9, 1e-3, -1e-4, 1.6, 0.6, -2.7, 1.5), False), ((0.02, -0.01), True)],
)
def test_a_pixels_ray_projects_back_onto_it(distortion, fisheye):
    camera = Camera.from_matrix(CAMERA.K, 640, 480, distortion, fisheye).resized(64, 48)
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    rays = camera.rays().reshape(-1, 1, 3).astype(float)
    pixels = project(rays, np.zeros(3), np.zeros(3), camera.K, np.array(camera.distortion))[0]
    np.testing.assert_allclose(
        pixels.reshape(48, 64, 2), np.indices((48, 64))[::-1].transpose(1, 2, 0), atol=0.01
    )


def test_a_camera_is_fitted_only_to_pictures_that_it_can_have_taken():
    unsized = Camera.from_matrix(CAMERA.K, 0, 0)
    assert unsized.for_picture(640, 480) == CAMERA and CAMERA.for_picture(320, 240).fx == 300
    for camera, size in ((CAMERA, (640, 360)), (unsized, (1280, 720)), (unsized, (848, 480))):
        with pytest.raises(InputError, match="give the intrinsics of this stream"):
            camera.for_picture(*size)
