"""ST-GAN's generator, as functions of its weights: the original's design, smaller and narrower."""

from collections.abc import Mapping, Sequence

from rgbd_data.synth.stgan.arrays import (
    KERNEL,
    Array,
    average_pool,
    detached,
    namespace,
    relu,
    strided_conv,
)
from rgbd_data.synth.stgan.crops import SIDE
from rgbd_data.synth.stgan.warp import homography, motion, warp

CHANNELS = 10  # the background's six, then the foreground's four
WIDTHS = (16, 32, 48, 64)
_HIDDEN = 128
CONV_SHAPES = [(b, a + CHANNELS, KERNEL, KERNEL) for a, b in zip((0, *WIDTHS), WIDTHS, strict=False)]
# The shape of each layer's weight in a stage. Its bias is as long as the first dimension.
LAYER_SHAPES: dict[str, tuple[int, ...]] = {
    **{f"convs.{number}": shape for number, shape in enumerate(CONV_SHAPES)},
    "hidden": (_HIDDEN, (WIDTHS[-1] + CHANNELS) * (SIDE >> len(WIDTHS)) ** 2),
    "update": (8, _HIDDEN),
}

StageWeights = Mapping[str, Array]  # by names such as `hidden.bias`


def predict_warp(
    stages: Sequence[StageWeights],
    background: Array,
    silhouette: Array,
    up: Array,
    start: Array | None = None,
) -> tuple[Array, Array]:
    """The warp p after all stages, and the last one's update, which alone carries a gradient.

    The updates add up in sl(3), and each stage looks at the original, warped once. `start` is a homography
    that the silhouette has already undergone.
    """
    xp = namespace(up)
    p = update = xp.zeros((len(up), 8), dtype=xp.float32)
    for number, weights in enumerate(stages):
        p = detached(p + update)
        to_source = homography(p) if number else None
        if start is not None:
            to_source = start if to_source is None else start @ to_source
        update = _stage(weights, xp.concatenate([background, foreground(silhouette, up, to_source)], 1))
    return p + update, update


def foreground(silhouette: Array, up: Array, to_source: Array | None = None) -> Array:
    """The warped silhouette as four channels: opacity, and the part's up vector, which turns with it."""
    xp, (x, y, z) = namespace(up), up.T
    if to_source is not None:
        silhouette = warp(silhouette, to_source, SIDE)
        angle = motion(to_source)[1]
        cos, sin = xp.cos(angle), xp.sin(angle)
        x, y = cos * x - sin * y, sin * x + cos * y
    return silhouette * xp.stack([xp.ones_like(x), x, y, z], 1)[..., None, None]


def _stage(weights: StageWeights, composite: Array) -> Array:
    """An update of the warp. Each layer also sees the input, pooled to its size."""

    def linear(name: str, inputs: Array) -> Array:
        return inputs @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    xp = namespace(composite)
    # Flattening copies the channels to the last place in memory too, where both libraries are fastest.
    features = pooled = xp.moveaxis(composite, 1, 3).flatten().reshape(-1, SIDE, SIDE, CHANNELS)
    for number in range(len(WIDTHS)):
        convolved = strided_conv(features, weights[f"convs.{number}.weight"], weights[f"convs.{number}.bias"])
        pooled = average_pool(pooled)
        features = xp.concatenate([relu(convolved), pooled], 3)
    return linear("update", relu(linear("hidden", xp.moveaxis(features, 3, 1).reshape(len(features), -1))))
