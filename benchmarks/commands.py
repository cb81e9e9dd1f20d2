"""Running `rgbd-data` as a user does."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

PROGRAM = Path(sys.executable).with_name("rgbd-data")
BASELINE = [sys.executable, str(Path(__file__).parent / "speed/pyrender_baseline.py")]
SAMPLE_PARTS = Path(__file__).parents[1] / "models"


def rgbd_data(*words: object) -> str:
    """What the command prints. A failure ends the benchmark with its message."""
    arguments = list(map(str, words))
    print("rgbd-data", shlex.join(arguments), file=sys.stderr, flush=True)
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def trained(data: Path, out: Path, *options: object) -> Path:
    """The checkpoint of a run, which is made or resumed unless it is finished."""
    if not (out / "result.json").exists():
        rgbd_data("train-detector", "--data", data, "--out", out, *options)
    return out / "best.safetensors"


def ap_and_ap50(weights: Path, data: Path, *options: object, only: str | None = None) -> str:
    """A table cell of the network alone, for all classes or `only` one."""
    scores = json.loads(
        rgbd_data("evaluate", "--weights", weights, "--data", data, "--json", "--no-pose", *options)
    )
    scores = scores["per_class"][only] if only else scores
    return f"{100 * scores['map']:.1f} / {100 * scores['map50']:.1f}"
