"""Working out a picture's origin from the recipe, for sets whose pictures do not record it (version 0.1)."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath

from rgbd_data.camera import Camera
from rgbd_data.dataset.records import Record
from rgbd_data.sample import Sample


def infer_origin(samples: Iterable[Sample], recipe: Record, classes: Collection[str]) -> None:
    """Set the samples' `generated`, `exact_depth`, `true_scale` and `exhaustive`.

    A merged set does not say which picture came from which source. A picture is matched to the `synth` runs
    that could have made it, by camera and CAD files, and gets only what holds for all of those.
    """
    leaves = list(_leaves(recipe))
    runs = [_SynthRun(leaf, classes) for leaf in leaves if leaf.get("command") == "synth"]
    for sample in samples if runs else ():
        if makers := runs if len(leaves) == 1 else [run for run in runs if run.could_have_made(sample)]:
            sample.generated = True
            sample.exact_depth = sample.depth_kind == "metric" and all(run.noiseless for run in makers)
            sample.true_scale = all(run.true_scale for run in makers)
            sample.exhaustive = sample.labelled is None and all(run.exhaustive for run in makers)


def _leaves(recipe: Record) -> Iterator[Record]:
    """The recipes of the sets that this one was merged or split from, or else its own."""
    if recipe.get("command") in ("merge", "split"):
        for source in recipe["sources"]:
            yield from _leaves(source["recipe"])
    else:
        yield recipe


class _SynthRun:
    def __init__(self, recipe: Record, classes: Collection[str]) -> None:
        settings = recipe["settings"]
        self._camera, self._models = Camera(**settings["camera"]), set(recipe["cad"])
        self._rendered_depth = settings["depth"] == "render"
        self.noiseless, self.true_scale = settings["sensor"] == "none", bool(settings["distance"])
        # `--classes` may have taken a class's boxes away, and left its parts in the pictures.
        paths = map(PurePosixPath, self._models)
        all_kept = all(path.parts[0] in classes or path.stem in classes for path in paths)
        self.exhaustive = all_kept and not settings["backgrounds"]

    def could_have_made(self, sample: Sample) -> bool:
        models = (instance.pose.model if instance.pose else "" for instance in sample.instances)
        return (
            sample.camera == self._camera
            and "source_file" not in sample.extra  # which every imported picture has
            and (self._rendered_depth or sample.depth_kind == "relative")
            # `merge` moves a mesh under `set-N/` if its name is taken.
            and all(model in self._models or model.partition("/")[2] in self._models for model in models)
        )
