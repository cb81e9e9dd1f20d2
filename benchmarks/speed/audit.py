"""Seconds and peak memory of `rgbd-data check` and `view`, as whole commands, at one and at ten times a set.

The larger set repeats each record within its split, and links to the same pictures. Each record's pictures
are decoded anew, so it times all the work but the disk: the files come from the system's cache.

    python -m benchmarks.speed.audit DATASET [--times 1 10] [--commands check view]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.commands import PROGRAM


def repeat(source: Path, out: Path, times: int) -> int:
    """Returns the number of samples."""
    (out / "annotations").mkdir(parents=True)
    shutil.copy(source / "dataset.json", out)
    for folder in ("rgb", "depth", "models"):
        (out / folder).symlink_to((source / folder).resolve(), target_is_directory=True)
    samples = 0
    for file in json.loads((source / "dataset.json").read_bytes())["splits"].values():
        coco = json.loads((source / file).read_bytes())
        for kind, ids in (("images", ["id"]), ("annotations", ["id", "image_id"])):
            coco[kind] = [
                record | {key: record[key] * times + copy for key in ids}
                for copy in range(times)
                for record in coco[kind]
            ]
        (out / file).write_text(json.dumps(coco, separators=(",", ":")))
        samples += len(coco["images"])
    return samples


def run(*words: str | Path) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU, and the most gigabytes that were held."""
    started, cpu_seconds, most_bytes = time.perf_counter(), 0.0, 0
    process = psutil.Popen([PROGRAM, *words], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        cpu_seconds, most_bytes = sum(process.cpu_times()[:2]), max(most_bytes, process.memory_info().rss)
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{words[0]} failed or found errors")
    return time.perf_counter() - started, cpu_seconds, most_bytes / 1e9


def opening_seconds(page: Path, chromium: str) -> float:
    """From asking a running browser for the page until its charts and first pictures are drawn."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        tab.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--commands", nargs="+", choices=["check", "view"], default=["check", "view"])
    arguments = parser.parse_args()
    first_ms: dict[str, float] = {}
    for times in arguments.times:
        with tempfile.TemporaryDirectory() as folder:
            samples = repeat(arguments.dataset, Path(folder), times)
            for command in arguments.commands:
                seconds, cpu_seconds, gigabytes = run(command, folder)
                ms = 1000 * cpu_seconds / samples
                ratio = ms / first_ms.setdefault(command, ms)
                line = f"{command} {samples:,}: {seconds:.1f} s, {gigabytes:.1f} GB"
                print(f"{line}, {ms:.2f} ms of CPU a sample ({ratio:.2f} of the first size's)", flush=True)
            if (page := Path(folder, "report.html")).exists() and (chromium := shutil.which("chromium")):
                megabytes = page.stat().st_size / 1e6
                print(
                    f"page: {megabytes:.0f} MB, opens in {opening_seconds(page, chromium):.2f} s", flush=True
                )


if __name__ == "__main__":
    main()
