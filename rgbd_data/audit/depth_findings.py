"""Judging depth pictures, each by itself and against the rest of the set."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rgbd_data.audit.depth_measures import DepthMeasures
from rgbd_data.audit.findings import Finding, Severity
from rgbd_data.audit.pictures import Reading
from rgbd_data.captures.alignment import Alignment
from rgbd_data.captures.depth_files import NEAREST_SCENE_MM
from rgbd_data.sample import Sample

Measured = tuple[Sample, DepthMeasures]
Check = Callable[[Sequence[Measured]], Iterator[Finding]]

_POSSIBLE_MEDIAN_MM = 50, 15_000
_USUAL_MEDIAN_MM = 250, 6000
_OUTLIER_FACTOR = 4
_MIN_FOR_A_TREND = 3


def depth_findings(samples: Sequence[Sample], readings: Sequence[Reading]) -> Iterator[Finding]:
    """A file gets one finding: the first fault explains those that would follow from it."""
    if any(sample.depth_path for sample in samples):
        for sample in samples:
            if not sample.depth_path:
                yield _finding("missing-depth", sample, "has no depth, though other pictures do", "warning")
    pairs = list(zip(samples, readings, strict=True))
    measured = [(sample, reading.depth) for sample, reading in pairs if reading.depth]
    at_fault = set()
    checks: list[Check] = [_bit_depth, _metres, _holes, _constant, _against_poses, _plausibility]
    for check in checks:
        for finding in check([pair for pair in measured if pair[0].depth_path not in at_fault]):
            if finding.severity == "error":
                at_fault.add(finding.file)
            yield finding
    yield from _alignment(
        [(s, r.alignment) for s, r in pairs if r.alignment and s.depth_path not in at_fault]
    )


def _bit_depth(measured: Sequence[Measured]) -> Iterator[Finding]:
    # Among close-ups, one may end at 255 mm by chance.
    close_ups = any(255 < depth.most < 400 and sample.depth_kind == "metric" for sample, depth in measured)
    for sample, depth in measured:
        if depth.pose_ratio == 1 or depth.least == depth.most:
            continue
        if depth.stretched_bytes:
            yield _finding("depth-8-bit", sample, "holds 8-bit values, multiplied to fill 16 bits")
        elif (depth.most == 255 and not close_ups) or (depth.most <= 255 and sample.depth_kind == "relative"):
            yield _finding("depth-8-bit", sample, f"holds 8-bit values, from {depth.least} to {depth.most}")


def _metres(measured: Sequence[Measured]) -> Iterator[Finding]:
    for sample, depth in measured:
        if sample.depth_kind == "metric" and 0 < depth.most < NEAREST_SCENE_MM and depth.pose_ratio != 1:
            yield _finding("depth-unit", sample, f"the farthest depth is {depth.most} mm; is it in metres?")


def _holes(measured: Sequence[Measured]) -> Iterator[Finding]:
    """Holes around objects that have their depth do little harm, and a simulated sensor's are meant."""
    shares = [min(depth.holes, depth.holes_on_objects) for _, depth in measured]
    throughout = _mostly([share > 1 / 2 for share in shares])
    for (sample, depth), share in zip(measured, shares, strict=True):
        if share > 1 / 2 or depth.holes > 3 / 4:
            message = f"has no reading in {depth.holes:.0%} of the picture"
            if sample.instances:
                message += f" and {depth.holes_on_objects:.0%} of the objects"
            simulated = sample.generated and not sample.exact_depth
            ruinous = share > 1 / 2 if throughout else share > 2 / 3 and not simulated
            ruinous |= depth.holes == 1
            yield _finding("depth-holes", sample, message, "error" if ruinous else "warning")


def _constant(measured: Sequence[Measured]) -> Iterator[Finding]:
    for sample, depth in measured:
        if 0 < depth.least == depth.most and not depth.flat_parts and depth.holes <= 3 / 4:
            yield _finding("depth-constant", sample, f"every reading is {depth.most}")


def _against_poses(measured: Sequence[Measured]) -> Iterator[Finding]:
    for sample, depth in measured:
        if depth.pose_ratio not in (None, 1):
            message = f"the depth of the parts is {depth.pose_ratio:.2g} times what their poses say"
            yield _finding("depth-unit", sample, message)


def _plausibility(measured: Sequence[Measured]) -> Iterator[Finding]:
    """Where no pose gives the scale, all that is left is the range in which depth cameras work."""
    posed = any(depth.pose_ratio == 1 for _, depth in measured)
    unproven = [
        (sample, depth.median)
        for sample, depth in measured
        if sample.depth_kind == "metric"
        and (any(one.pose is None for one in sample.instances) if posed else depth.pose_ratio is None)
    ]
    if not unproven:
        return
    low, typical, high = np.percentile([mm for _, mm in unproven], (25, 50, 75), method="nearest")
    possible = _within(typical, _POSSIBLE_MEDIAN_MM)
    for sample, median_mm in unproven:
        if _within(median_mm, _USUAL_MEDIAN_MM):
            continue
        message = f"the median depth is {median_mm:,} mm"
        if not _within(typical, _USUAL_MEDIAN_MM):
            message += f", and the set's {typical:,} mm; few depth cameras work there"
            yield _finding("depth-unit", sample, message, "warning" if possible else "error")
        elif not _within(median_mm, (low / _OUTLIER_FACTOR, high * _OUTLIER_FACTOR)):
            yield _finding("depth-unit", sample, f"{message}, but the set's is {typical:,} mm", "warning")


def _alignment(aligned: Sequence[tuple[Sample, Alignment]]) -> Iterator[Finding]:
    """One picture may mislead, as tiles or shadows do, so alone it needs a far clearer peak than a whole set.

    Estimated depth can be vague without being misplaced, so it counts only where it matches at a shift.
    """
    shifted = [one.best > 4 and one.best - one.in_place > 1 for _, one in aligned]
    unrelated = [one.in_place < 2.5 and sample.depth_kind == "metric" for sample, one in aligned]
    throughout = _mostly([a or b for a, b in zip(shifted, unrelated, strict=True)])
    for (sample, one), is_shifted, is_unrelated in zip(aligned, shifted, unrelated, strict=True):
        gain = one.best - one.in_place
        if is_shifted and (throughout or gain > 1.5):
            x, y = one.shift_px
            across, down = "left" if x < 0 else "right", "up" if y < 0 else "down"
            offset = f"{abs(x):.0f} px {across} and {abs(y):.0f} px {down}"
            certain = throughout or (one.best > 4.5 and gain > 2.5)
            message = f"its edges lie about {offset} from those of the colour picture"
            yield _finding("misaligned", sample, message, "error" if certain else "warning")
        elif is_unrelated and (throughout or one.in_place < 1):
            message = "its edges do not follow those of the colour picture"
            yield _finding("misaligned", sample, message, "error" if throughout else "warning")


def _mostly(votes: Sequence[bool]) -> bool:
    return sum(votes) >= _MIN_FOR_A_TREND and sum(votes) > len(votes) / 2


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]


def _finding(kind: str, sample: Sample, message: str, severity: Severity = "error") -> Finding:
    return Finding(kind, sample.depth_path or sample.rgb_path, message, severity, sample.rgb_path)
