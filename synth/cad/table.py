"""The table that lets a user spot a wrong unit before a long run."""

from collections.abc import Sequence

from rgbd_data.synth.cad.part import Part


def parts_table(parts: Sequence[Part]) -> str:
    """One line a part: class, file, size in mm, where its unit came from, and faces."""
    rows = [("class", "file", "size (mm)", "unit", "faces")]
    for part in parts:
        size = " x ".join(f"{side:.1f}" if side >= 1 else f"{side:.2g}" for side in part.extents_mm)
        rows.append((part.label, part.model, size, part.unit_source, f"{len(part.levels[0].faces):,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([*map(str.ljust, row[:-1], widths, strict=False), row[-1].rjust(widths[-1])])
        for row in rows
    )
