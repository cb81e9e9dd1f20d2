"""Milliseconds of one core that each stage of the generator takes for a sample.

python -m benchmarks.speed.generator_stages CAD_DIR [SETTING=VALUE ...]
"""

import sys
import time
from collections import Counter
from pathlib import Path

import cv2

from rgbd_data import images
from rgbd_data.synth import pipeline
from rgbd_data.synth.backgrounds.captured import CapturedBackgrounds
from rgbd_data.synth.backgrounds.procedural import ProceduralBackgrounds
from rgbd_data.synth.cad import load_parts
from rgbd_data.synth.job import prepare_job
from rgbd_data.synth.placement.placer import Composition
from rgbd_data.synth.render import cpu
from rgbd_data.synth.settings import Settings
from rgbd_data.synth.stgan.compositor import Compositor

SAMPLES, BLOCK = 800, 16
STAGES = {
    "background": [(ProceduralBackgrounds, "draw"), (CapturedBackgrounds, "draw"), (Composition, "scene")],
    "ST-GAN": [(Compositor, "correct")],
    "rasterise, with the shadow map": [(cpu, "_rasterise"), (cpu, "_resolve")],
    "texture and light": [(cpu, "_shade")],
    "contact shadows, smooth edges": [(cpu, "_ambient_occlusion_pass"), (cpu, "_smooth_edges")],
    "masks and boxes": [(pipeline, "read_labels")],
    "JPEG": [(images, "encode_jpeg")],
    "PNG": [(images, "encode_depth")],
}
seconds: Counter[str] = Counter()
running: list[str] = []


def clock(stage: str, owner: object, name: str) -> None:
    """A stage called within another, such as the background's preview, counts towards the outer one."""
    function = getattr(owner, name)

    def timed(*arguments: object) -> object:
        running.append(stage)
        started = time.perf_counter()
        result = function(*arguments)
        running.pop()
        seconds[stage] += 0 if running else time.perf_counter() - started
        return result

    setattr(owner, name, timed)


def main(cad: str, *options: str) -> None:
    cv2.setNumThreads(1)
    settings = Settings.of(**{"objects": 5} | dict(option.split("=") for option in options))
    generator = pipeline.SampleGenerator(prepare_job(load_parts(Path(cad)), settings, "cpu"))
    list(generator.make(range(SAMPLES, SAMPLES + 8 * BLOCK)))
    for stage, functions in STAGES.items():
        for function in functions:
            clock(stage, *function)
    started = time.perf_counter()
    for first in range(0, SAMPLES, BLOCK):
        for made in generator.make(range(first, first + BLOCK)):
            images.encode_jpeg(made.rgb), images.encode_depth(made.depth)
    total = time.perf_counter() - started
    rest = total - seconds.total()
    for stage, spent in [*seconds.most_common(), ("project, settle, the rest", rest), ("all", total)]:
        print(f"{stage:32}{1000 * spent / SAMPLES:6.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
