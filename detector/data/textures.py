"""Drawn textures of lines, blocks and lettering, which are sharper than any enlarged background."""

from functools import cache

import cv2
import numpy as np

_SHEETS, SHEET_PX = 48, 384


@cache
def textures() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [_sheet(rng) for _ in range(_SHEETS)]


def _sheet(rng: np.random.Generator) -> np.ndarray:
    """A dead-leaves picture: large marks first, then ever smaller ones on top."""
    inks = (rng.uniform(-60, 280, (12, 1)) + rng.normal(0, 80, (12, 3)) * rng.random((12, 1))).clip(0, 255)
    sheet = np.full((SHEET_PX, SHEET_PX, 3), inks[0], np.uint8)
    count, kinds = rng.integers(150, 900), rng.dirichlet((1, 2, 1, 1))
    sizes = 120 / np.sqrt(np.arange(1, count + 1) / 4)
    marks = zip(sizes, rng.choice(4, count, p=kinds), rng.integers(12, size=count), strict=True)
    for size, kind, ink in marks:
        colour, (x, y, a, b) = inks[ink].tolist(), rng.random(4).tolist()
        start = [int(x * SHEET_PX), int(y * SHEET_PX)]
        end = [int(start[0] + (a - 0.5) * 3 * size), int(start[1] + (b - 0.5) * 3 * size)]
        if kind == 0:
            cv2.ellipse(
                sheet,
                start,
                (int(3 * size), int(a * size)),
                360 * b,
                0,
                100,
                colour,
                1 + ink % 3,
                cv2.LINE_AA,
            )
        elif kind == 1:
            cv2.rectangle(sheet, start, end, colour, cv2.FILLED)
        elif kind == 2:
            cv2.circle(sheet, start, int(a * size * 0.7), colour, cv2.FILLED if b < 0.6 else 2, cv2.LINE_AA)
        else:
            word = "".join(map(chr, rng.integers(48, 123, 6)))
            cv2.putText(
                sheet, word, start, cv2.FONT_HERSHEY_SIMPLEX, size / 35, colour, 1 + ink % 2, cv2.LINE_AA
            )
    return sheet
