import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbd_data.camera import Camera, read_calibration, read_camera
from rgbd_data.errors import InputError

CAMERA = Camera(600, 610, 320.5, 241, 640, 480)
DISTORTED = replace(CAMERA, distortion=(-0.35, 0.1, 0.001, 0.002, 0.0))
DEPTH = Camera(390, 390, 319, 240, 640, 480)
K, D = "[600, 0, 320.5, 0, 610, 241, 0, 0, 1]", "[-0.35, 0.1, 0.001, 0.002, 0]"
TURN = cv2.Rodrigues(np.array([0.01, 0.02, 0.03]))[0]
FIELDS = {"fx": 600, "fy": 610, "cx": 320.5, "cy": 241, "width": 640, "height": 480}
REALSENSE = {"fx": 600, "fy": 610, "ppx": 320.5, "ppy": 241, "width": 640, "height": 480}
PINHOLE = {
    "bop": json.dumps(FIELDS),
    "wrapped": json.dumps({"camera": FIELDS}),
    "toml": "\n".join(f"{key} = {value}" for key, value in FIELDS.items()),
    "open3d": '{"width": 640, "height": 480, "intrinsic_matrix": [600, 0, 0, 0, 610, 0, 320.5, 241, 1]}',
    "realsense": json.dumps(REALSENSE | {"model": "distortion.brown_conrady", "coeffs": [0] * 5}),
    "viewer": "Frame Info: \nType,Color\nResolution x,640\nResolution y,480\n\nIntrinsic:,\n"
    "Fx,600\nFy,610\nPPx,320.5\nPPy,241\nDistorsion,Brown Conrady\n",
    "foundationpose": "6.000000e+02 0 3.205e+02\n0 6.1e+02 2.41e+02\n0 0 1\n",
    "scannet": "600 0 320.5 0\n0 610 241 0\n0 0 1 0\n0 0 0 1\n",
    "transposed": "600,0,0\n0,610,0\n320.5,241,1",
    "printed": "[[600.    0.  320.5]\n [  0.  610.  241. ]\n [  0.    0.    1. ]]",
    "four": "# fx fy cx cy\n600 610 320.5 241",
    "sam-6d": f'{{"cam_K": {K}, "depth_scale": 1.0}}',
    "bop-scene": f'{{"3": {{"cam_K": {K}, "depth_scale": 1.0}}}}',
}
WITH_DISTORTION = {
    "ros": f"image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  data: {K}\n"
    f"distortion_model: plumb_bob\ndistortion_coefficients:\n  rows: 1\n  data: {D}\n",
    "ros1": f"height: 480\nwidth: 640\nD: {D}\nK: {K}\nroi:\n  height: 0\n  width: 0\n---\n" * 2,
    "ros2": f"height: 480\nwidth: 640\nd: {D}\nk: {K}\n---\n",
    "opencv": "%YAML:1.0\n---\nimage_width: 640\nimage_height: 480\ncamera_matrix: !!opencv-matrix\n"
    f"   dt: d\n   data: {K}\ndistortion_coefficients: !!opencv-matrix\n   dt: d\n   data: {D}\n",
    "orb-slam": "%YAML:1.0\nCamera.fx: 600\nCamera.fy: 610\nCamera.cx: 320.5\nCamera.cy: 241\n"
    "Camera.k1: -0.35\nCamera.k2: 0.1\nCamera.p1: 1e-3\nCamera.p2: 0.002\n"
    "Camera.width: 640\nCamera.height: 480\n",
    "kalibr": "cam0:\n  camera_model: pinhole\n  intrinsics: [600, 610, 320.5, 241]\n"
    f"  resolution: [640, 480]\n  distortion_model: radtan\n  distortion_coeffs: {D}\n",
    "printed": "[ 640x480  p[320.5 241]  f[600 610]  Inverse Brown Conrady [-0.35 0.1 0.001 0.002 0] ]",
}


@pytest.fixture
def saved(tmp_path):
    def save(content, **options):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "c.json").write_text(text, **options)  # the suffix says nothing
        return tmp_path / "c.json"

    return save


def numbers(camera):
    return pytest.approx([*camera.K.ravel(), *camera.size, *np.trim_zeros(camera.distortion, "b")], abs=1e-3)


def assert_same(found, expected):
    assert numbers(found).expected == numbers(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_layout_gives_one_camera(saved, encoding):
    for files, expected in ((PINHOLE, CAMERA), (WITH_DISTORTION, DISTORTED)):
        for text in files.values():
            assert_same(
                read_camera(str(saved(text, encoding=encoding, newline="\r\n")), (640, 480)), expected
            )


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json", ".npz"])
def test_what_opencv_and_numpy_write_is_read(tmp_path, suffix):
    path, values = tmp_path / f"c{suffix}", {"mtx": CAMERA.K, "dist": np.array([DISTORTED.distortion])}
    if suffix == ".npz":
        np.savez(path, **values)
    else:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        for name, value in values.items():
            storage.write(name, value)
        storage.release()
    assert_same(read_camera(path, (640, 480)), DISTORTED)
    np.save(tmp_path / "K.npy", CAMERA.K)
    assert read_camera(tmp_path / "K.npy") == replace(CAMERA, width=0, height=0)


def test_a_ros_projection_matrix_is_the_camera_of_rectified_pictures(saved):
    text = WITH_DISTORTION["ros"] + "projection_matrix:\n  data: [520, 0, 318, 0, 0, 560, 240, 0, 0, 0, 1, 0]"
    assert read_calibration(saved(text)).colour_camera((640, 480), True) == Camera(
        520, 560, 318, 240, 640, 480
    )


@pytest.mark.parametrize(
    ("stated", "mm"), [(0.1, 0.1), (1, 1), (4000, 0.25), (1000, 1), (0.001, 1), (1e-4, 0.1)]
)
def test_depth_scale_is_read_in_each_tools_sense(saved, stated, mm):
    assert read_calibration(saved(FIELDS | {"depth_scale": stated})).mm_per_unit == mm


def listed(name, camera):
    values = (
        camera.width,
        camera.height,
        camera.cx,
        camera.cy,
        camera.fx,
        camera.fy,
        "Brown Conrady",
        "0  \t" * 5,
    )
    keys = "Width", "Height", "PPX", "PPY", "Fx", "Fy", "Distortion", "Coeffs"
    lines = "".join(f"  {key}:     \t{value}\n" for key, value in zip(keys, values, strict=True))
    return (
        f' Intrinsic of "{name}" / {camera.width}x{camera.height} / {{Z16}}\n{lines}  FOV (deg):  \t5 x 4\n\n'
    )


def kalibr(topic, camera, **more):
    intrinsics = [camera.fx, camera.fy, camera.cx, camera.cy]
    return {"rostopic": topic, "intrinsics": intrinsics, "resolution": camera.size} | more


MOTION = np.block([[TURN, np.array([[0.015], [0], [0.001]])], [np.array([[0, 0, 0, 1]])]])
BOTH_CAMERAS = {
    "rs-enumerate-devices": "Device info: \n    Name   : \tIntel RealSense D435\n\nIntrinsic Parameters:\n\n"
    + listed("Depth", DEPTH)
    + listed("Infrared 1", CAMERA)
    + listed("Color", CAMERA.fitted(1280, 720))
    + listed("Color", CAMERA)
    + 'Extrinsic from "Depth"\t  To\t  "Color" :\n Rotation Matrix:\n'
    + "".join("   " + "  ".join(map(str, row)) + "\n" for row in TURN)
    + "\n Translation Vector: 0.015  0  0.001  \n",
    "pyrealsense2": {
        "color_intrinsics": REALSENSE,
        "depth_intrinsics": REALSENSE | {"fx": 390, "fy": 390, "ppx": 319, "ppy": 240},
        "depth_to_color": {"rotation": TURN.T.ravel().tolist(), "translation": [0.015, 0, 0.001]},
    },
    "backwards": {
        "rgb": FIELDS,
        "depth": {"K": DEPTH.K.tolist(), "width": 640, "height": 480},
        "color_to_depth": np.linalg.inv(MOTION).tolist(),
    },
    "kalibr": {
        "cam0": kalibr("/camera/color/image_raw", CAMERA),
        "cam1": kalibr("/camera/infra1/image_rect_raw", DEPTH, T_cn_cnm1=np.linalg.inv(MOTION).tolist()),
    },
}


@pytest.mark.parametrize("name", BOTH_CAMERAS)
def test_both_cameras_and_the_transform_between_them_are_read(saved, name):
    calibration = read_calibration(saved(BOTH_CAMERAS[name], newline="\r\n"))
    assert (calibration.colour_camera((640, 480)), calibration.depth_camera((640, 480))) == (CAMERA, DEPTH)
    moved = calibration.depth_to_colour.apply(np.array([10, 20, 500.0]))
    assert moved == pytest.approx(TURN @ (10, 20, 500) + (15, 0, 1))


def test_azure_kinect_gives_each_mode_what_its_sdk_prints(saved):
    """The fractions and the pixels are those of one published camera, at 1080p and in narrow view."""

    def entry(location, parameters, size, translation):
        return {
            "Location": f"CALIBRATION_CameraLocation{location}",
            "Intrinsics": {
                "ModelParameters": [*parameters, 0.72, -2.9, 1.6, 0.6, -2.7, 1.5, 0, 0, -1e-4, 8e-4]
            },
            "Rt": {"Rotation": np.eye(3).ravel().tolist(), "Translation": translation},
            "SensorWidth": size[0],
            "SensorHeight": size[1],
        }

    cameras = [
        entry("D0", [0.51226979, 0.49451232, 0.49211684, 0.49216673], (1024, 1024), [0, 0, 0]),
        entry("PV0", [0.49676272, 0.51086283, 0.47090706, 0.62744540], (4096, 3072), [-0.032, -0.002, 0.004]),
    ]
    calibration = read_calibration(saved({"CalibrationInformation": {"Cameras": cameras}}))
    lens = (0.72, -2.9, 8e-4, -1e-4, 1.6, 0.6, -2.7, 1.5)
    assert_same(
        calibration.colour_camera((1920, 1080)),
        Camera(904.1415, 903.5214, 953.2844, 555.1425, 1920, 1080, lens),
    )
    assert_same(
        calibration.depth_camera((640, 576)), Camera(503.9276, 503.9787, 332.0643, 325.8806, 640, 576, lens)
    )
    assert calibration.depth_to_colour.translation == pytest.approx((-32, -2, 4))


def test_oak_gives_the_colour_socket_for_any_crop(saved):
    colour = {
        "intrinsicMatrix": [[1500, 0, 959.5], [0, 1500, 539.5], [0, 0, 1]],
        "width": 1920,
        "height": 1080,
    }
    colour |= {"cameraType": 0, "distortionCoeff": [0.0] * 14, "extrinsics": {"toCameraSocket": -1}}
    path = saved({"cameraData": [[2, colour | {"width": 1280}], [0, colour]]})
    assert_same(read_camera(path, (360, 360)), Camera(500, 500, 179.5, 179.5, 360, 360))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"fx": 1}, "no 'fy'"),
        ("{", "no calibration"),
        ('{"fx": 600 "fy": 610}', "cannot be parsed.*column 12"),
        ("camera_matrix:\n\tdata: [1]", "cannot be parsed"),
        ("7", "no calibration"),
        (FIELDS | {"fx": 0}, "positive"),
        (FIELDS | {"cx": 960}, "not inside a picture of 640 x 480"),
        (FIELDS | {"cx": 0, "cy": 0}, "not inside"),
        (FIELDS | {"fx": 1.93, "fy": 1.93}, "in pixels"),
        (FIELDS | {"depth_scale": -1}, "positive"),
        ("1 2 3 4 5 6 7 8 9", "0, 0, 1"),
        ("1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1", "in pixels"),
        ({"left": FIELDS, "right": FIELDS}, "several cameras"),
        ({"cam0": kalibr("/a", CAMERA, camera_model="omni")}, "omni"),
        ({"rectified.0.fx": "957"}, "rs-enumerate-devices"),
        (BOTH_CAMERAS["rs-enumerate-devices"], "1280x720, 640x480"),
        ("a: !!python/object/apply:os.getcwd []", "no calibration"),
    ],
)
def test_what_cannot_be_a_camera_is_named_with_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=rf"c\.json: .*{cause}"):
        read_camera(saved(content))


def test_an_array_with_a_damaged_header_is_named(tmp_path):
    np.save(path := tmp_path / "K.npy", CAMERA.K)
    path.write_bytes(path.read_bytes().replace(b"} ", b"}\x1f"))
    with pytest.raises(InputError, match=r"K\.npy: cannot be parsed"):
        read_camera(path)
