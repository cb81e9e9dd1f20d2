"""Procedural textures that tile without a seam.

A pattern holds no colours. Its three channels weigh a material's main, second and accent colour.
"""

from collections.abc import Callable

import cv2
import numpy as np

SIDE = 512
Layers = tuple[np.ndarray | float, np.ndarray | float, np.ndarray | float]  # brightness, second, accent


class _NoiseFields:
    """Coordinates from 0 to 1, and noise of unit deviation at three scales."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.y, self.x = np.mgrid[:SIDE, :SIDE].astype(np.float32) / SIDE
        self.clouds, self.grain, self.fine = self.noise(1.6, 2), self.noise(1, 14), self.noise(0.3, 60)
        self.fibres = self.noise(1.1, 6, stretch=22)

    def noise(self, falloff: float, lowest: float, stretch: float = 1) -> np.ndarray:
        frequency = np.hypot(np.fft.rfftfreq(SIDE) * stretch, np.fft.fftfreq(SIDE)[:, None]) * SIDE + lowest
        spectrum = np.fft.rfft2(self.rng.standard_normal((SIDE, SIDE), np.float32))
        field = np.fft.irfft2(spectrum * (frequency**-falloff).astype(np.float32))
        return (field - field.mean()) / field.std()

    def cells(self, column: np.ndarray, row: np.ndarray) -> np.ndarray:
        """A random number from 0 to 1 for each whole (column, row)."""
        return self.rng.random((32, 32), np.float32)[row.astype(int) % 32, column.astype(int) % 32]

    def scratches(self, count: int) -> np.ndarray:
        marks = np.zeros((SIDE, SIDE), np.uint8)
        for _ in range(count):
            start = self.rng.integers(60, SIDE - 60, 2)
            end = start + self.rng.integers(-60, 60, 2)
            cv2.line(marks, start.tolist(), end.tolist(), int(self.rng.integers(40, 160)), 1, cv2.LINE_AA)
        return np.roll(marks, self.rng.integers(SIDE, size=2), (0, 1)) / np.float32(255)

    def scatter(self, count: int, length: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Two random numbers for each of many overlapping chips."""
        chips = np.full((SIDE, SIDE, 3), 100, np.uint8)
        for done in range(count):
            if done % (count // 8) == 0:
                chips = np.roll(chips, (SIDE * 3 // 8, SIDE // 8), (0, 1))
            size = self.rng.uniform(0.3, 1, 2) * (length, width)
            centre = self.rng.uniform(length / 2, SIDE - length / 2, 2)
            corners = cv2.boxPoints((centre.tolist(), size.tolist(), self.rng.uniform(0, 180)))
            cv2.fillConvexPoly(
                chips, corners.astype(np.int32), self.rng.integers(256, size=3).tolist(), cv2.LINE_AA
            )
        return chips[..., 0] / np.float32(255), chips[..., 1] / np.float32(255)


def _fraction(phase: np.ndarray) -> np.ndarray:
    return phase - np.floor(phase)


def _lines(phase: np.ndarray, width: float) -> np.ndarray:
    """1 within `width` of each whole phase, with a soft edge."""
    return np.clip((width - np.abs(phase - np.rint(phase))) / width * 3, 0, 1)


def _wood(c: _NoiseFields) -> Layers:
    rings = _fraction(c.y * 14 + 0.8 * c.noise(2.6, 1.5, stretch=4))
    return 0.93 + 0.04 * c.fibres, 0.55 * rings**2 + 0.15 * c.fibres + 0.15, 0.5 * c.scratches(30)


def _planks(c: _NoiseFields) -> Layers:
    along = c.x + c.cells(0 * c.x, c.y * 8)
    joints = np.maximum(_lines(c.y * 8, 0.025), _lines(along, 0.003))
    return 0.93 + 0.04 * c.fibres, 0.8 * c.cells(0 * c.x, c.y * 8) + 0.15 * c.fibres, joints


def _concrete(c: _NoiseFields) -> Layers:
    cracks = np.clip(1 - 45 * np.abs(c.noise(2.1, 1.5)), 0, 1) * np.clip(c.clouds, 0, 0.7)
    return 0.9 + 0.03 * c.grain + 0.025 * c.fine, 0.45 + 0.25 * c.clouds, np.maximum(cracks, c.fine - 2.4)


def _brushed(c: _NoiseFields) -> Layers:
    return 0.92 + 0.03 * c.noise(0.3, 20, stretch=40), 0.4 + 0.15 * c.clouds, 0.6 * c.scratches(70)


def _tread(c: _NoiseFields) -> Layers:
    u, v = _fraction(c.x * 12) - 0.5, _fraction(c.y * 12) - 0.5
    v = np.where((np.floor(c.x * 12) + np.floor(c.y * 12)) % 2, v, -v)
    stud = np.clip(4 - 4 * np.hypot((u + v) / 0.8, (u - v) / 0.2), 0, 1)
    relief = np.roll(stud, (-2, -1), (0, 1)) - stud
    return (
        0.8 + 0.22 * relief + 0.02 * c.grain,
        0.4 + 0.2 * c.clouds - 0.4 * stud,
        0.6 * np.clip(-relief, 0, 1),
    )


def _tiles(c: _NoiseFields) -> Layers:
    joints = np.maximum(_lines(c.x * 4, 0.018), _lines(c.y * 4, 0.018))
    return 0.93 + 0.02 * c.grain, 0.7 * c.cells(c.x * 4, c.y * 4) + 0.12 * c.clouds, joints


def _bricks(c: _NoiseFields) -> Layers:
    along = c.x * 4 + np.floor(c.y * 10) / 2
    joints = np.maximum(_lines(along, 0.025), _lines(c.y * 10, 0.06))
    return 0.9 + 0.04 * c.grain, c.cells(along % 4, c.y * 10), joints


def _grid(c: _NoiseFields) -> Layers:
    minor = np.maximum(_lines(c.x * 20, 0.04), _lines(c.y * 20, 0.04))
    major = np.maximum(_lines(c.x * 4, 0.014), _lines(c.y * 4, 0.014))
    return (
        0.95 + 0.01 * c.fine,
        0.3 + 0.15 * c.clouds,
        np.maximum(0.45 * minor, 0.8 * major) + 0.3 * c.scratches(40),
    )


def _perforated(c: _NoiseFields) -> Layers:
    holes = np.clip(5 - 30 * np.hypot(_fraction(c.x * 16) - 0.5, _fraction(c.y * 16) - 0.5), 0, 1)
    return 0.95 + 0.01 * c.grain, 0.3 + 0.2 * c.clouds, holes


def _ribbed(c: _NoiseFields) -> Layers:
    return (
        0.84 + 0.14 * np.sin(c.y * 64 * np.pi) + 0.02 * c.fine,
        0.4 + 0.25 * c.clouds,
        0.25 * (c.grain - 1.2),
    )


def _worn(c: _NoiseFields) -> Layers:
    chips = np.clip(3 * (c.grain + 0.7 * c.clouds.T - 2.5), 0, 0.8)
    return 0.95 + 0.012 * c.fine, 0.3 + 0.22 * c.clouds, np.maximum(chips, c.scratches(90))


def _stained(c: _NoiseFields) -> Layers:
    return 0.94 + 0.02 * c.fine, 0.35 + 0.2 * c.grain.T, np.clip(0.8 * (c.noise(1.9, 3) - 1.1), 0, 0.55)


def _chipboard(c: _NoiseFields) -> Layers:
    tone, second = c.scatter(900, 90, 22)
    return 0.8 + 0.17 * tone + 0.03 * c.fine, second, 0.0


def _terrazzo(c: _NoiseFields) -> Layers:
    second, accent = c.scatter(1600, 12, 9)
    return 0.95 + 0.02 * c.fine, second, 2 * accent - 1.1


def _collage(c: _NoiseFields) -> Layers:
    second, accent = c.scatter(160, 170, 110)
    return 0.95 + 0.02 * c.grain, 2 * second - 0.5, 3 * accent - 1.7


def _weave(c: _NoiseFields) -> Layers:
    threads = np.sin(c.x * 128 * np.pi) * np.sin(c.y * 128 * np.pi)
    return 0.86 + 0.09 * threads + 0.03 * c.fibres, 0.4 + 0.2 * c.clouds + 0.15 * c.fibres.T, 0.0


def _cardboard(c: _NoiseFields) -> Layers:
    label = (np.abs(c.x - 0.3) < 0.13) & (np.abs(c.y - 0.3) < 0.09)
    bars = (np.abs(c.x - 0.3) < 0.1) & (np.abs(c.y - 0.3) < 0.05) & (c.fine[0] > 0)
    brightness = 0.93 + 0.012 * np.sin(c.x * 160 * np.pi) + 0.02 * c.clouds - 0.8 * bars
    return brightness, _lines(c.y + 0.25, 0.06), label * 1.0


def _print(c: _NoiseFields) -> Layers:
    words = (c.cells(c.x * 16, c.y * 32) > 0.2) & (c.cells(c.x * 2, c.y * 8) > 0.35) & (c.fine > -0.3)
    text = words * _lines(c.y * 32 + 0.5, 0.24) * (1 - _lines(c.x * 2, 0.1))
    return 0.98, (c.cells(c.x * 4, c.y * 4) > 0.8) * 1.0, text


def _hazard(c: _NoiseFields) -> Layers:
    return 0.9 + 0.04 * c.grain, 0.3 + 0.2 * c.clouds, 0.5 + 8 * np.sin((c.x + c.y) * 16 * np.pi)


def _mottled(c: _NoiseFields) -> Layers:
    return 0.96 + 0.012 * c.grain, 0.35 + 0.22 * c.clouds, 0.0


_DRAWINGS: list[Callable[[_NoiseFields], Layers]] = [
    *(_wood, _planks, _concrete, _brushed, _tread, _tiles, _bricks, _grid, _perforated, _ribbed),
    *(_worn, _stained, _chipboard, _terrazzo, _collage, _weave, _cardboard, _print, _hazard, _mottled),
]
PATTERNS = {"white": 0} | {draw.__name__[1:]: index for index, draw in enumerate(_DRAWINGS, 1)}


def build_patterns() -> list[np.ndarray]:
    """A texture for each of PATTERNS."""
    fields = _NoiseFields()
    textures = [np.full((1, 1, 3), 255, np.uint8)]
    for draw in _DRAWINGS:
        brightness, second, accent = (np.clip(layer, 0, 1) for layer in draw(fields))
        weights = (1 - second) * (1 - accent), second * (1 - accent), accent
        textures.append(np.dstack([(brightness * weight * 255 + 0.5).astype(np.uint8) for weight in weights]))
    return textures
