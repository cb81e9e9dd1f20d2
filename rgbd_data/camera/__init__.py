"""The camera model, and the calibration files that describe one."""

from rgbd_data.camera.calibration import Calibration
from rgbd_data.camera.files import read_calibration, read_camera
from rgbd_data.camera.model import Camera

__all__ = ["Calibration", "Camera", "read_calibration", "read_camera"]
