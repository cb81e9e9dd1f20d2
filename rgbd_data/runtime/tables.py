"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from rgbd_data.runtime.files import replacing


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8-sig", "backslashreplace", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(header)
        for row in rows:
            cells = map(str, row)
            writer.writerow("'" * cell.lstrip().startswith(("=", "+", "-", "@")) + cell for cell in cells)
