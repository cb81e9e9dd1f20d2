import itertools

import pytest
import torch

from rgbd_data.detector.model.batch import Inputs
from rgbd_data.detector.model.depth_features import depth_features
from rgbd_data.detector.model.involution import depth_weights, involve, involve_by_shifts
from rgbd_data.detector.training.depthwise import speed_up_depthwise

WRITTEN_OUT = {
    "inverse-multiquadric": lambda r: 1 / torch.sqrt(1 + r**2),
    "gaussian": lambda r: torch.exp(-(r**2)),
    "triangular": lambda r: 1 - r if r < 1 else 0 * r,
    "wendland": lambda r: (1 - r) ** 4 * (4 * r + 1) if r < 1 else 0 * r,
}


def equation_2(image, kernels, depth, size, rbf, gamma):
    batch, _, height, width = image.shape
    out, half = torch.zeros_like(image), size // 2
    for b, i, j in itertools.product(range(batch), range(height), range(width)):
        for m, n in itertools.product(range(-half, half + 1), repeat=2):
            if 0 <= i + m < height and 0 <= j + n < width:
                weight = WRITTEN_OUT[rbf](gamma * abs(depth[b, 0, i, j] - depth[b, 0, i + m, j + n]))
                out[b, :, i, j] += (
                    kernels[b, (m + half) * size + n + half, i, j] * weight * image[b, :, i + m, j + n]
                )
    return out


@pytest.mark.parametrize("operator", [involve, involve_by_shifts])
@pytest.mark.parametrize(("rbf", "size"), [*((rbf, 3) for rbf in WRITTEN_OUT), ("inverse-multiquadric", 5)])
def test_the_operator_and_its_gradients_equal_a_loop_over_equation_2(operator, rbf, size):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 4, 5), torch.randn(2, size**2, 4, 5), 0.25 * torch.rand(2, 1, 4, 5)]
    image, kernels, depth = (tensor.requires_grad_() for tensor in inputs)
    fast = operator(image, kernels * depth_weights(depth, torch.ones(2, 1, 4, 5), size, rbf, 9.5))
    slow = equation_2(image, kernels, depth, size, rbf, 9.5)
    torch.testing.assert_close(fast, slow)
    upstream = torch.randn_like(slow)
    gradients = (torch.autograd.grad(out, inputs, upstream) for out in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_a_hole_is_not_taken_for_a_depth_edge():
    depth, valid = torch.full((1, 1, 3, 3), 5.0), torch.ones(1, 1, 3, 3)
    depth[..., 1, 1] = valid[..., 1, 1] = 0
    assert (depth_weights(depth, valid, 3, "gaussian", 9.5) == 1).all()


def tilted_plane(size, distance):
    """Frames of a plane that rises by 2 for each 1 across, seen with one field of view."""
    x = (torch.arange(size) - size / 2) / (4 * size)
    depth = (distance / (1 - 2 * x)).expand(1, size, size)
    return Inputs(torch.zeros(1, size, size, 3), depth, torch.tensor([4.0 * size]), torch.ones(1))


@pytest.mark.parametrize(("size", "distance"), [(128, 800.0), (128, 0.8), (512, 800.0)])
def test_gamma_weighs_the_slope_whatever_the_unit_or_the_picture_size(size, distance):
    _, d, valid = depth_features(tilted_plane(size, distance))
    right = depth_weights(d, valid, 3, "inverse-multiquadric", 9.5)[0, 5, size // 8, size // 8]
    assert right == pytest.approx((1 + (9.5 * 2 / 20) ** 2) ** -0.5, abs=0.01)


def test_only_metric_depth_tells_the_network_a_size():
    near, far = tilted_plane(64, 500.0), tilted_plane(64, 650.0)
    assert (depth_features(near)[0] - depth_features(far)[0]).abs().max() > 0.3
    unscaled = (depth_features(inputs._replace(metric=torch.zeros(1)))[0] for inputs in (near, far))
    torch.testing.assert_close(*unscaled, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("size", "stride", "bias"), [(5, 1, False), (3, 2, True), (7, 2, False)])
def test_fast_depthwise_gradients_equal_pytorchs(size, stride, bias):
    layer = torch.nn.Conv2d(6, 6, size, stride, size // 2, groups=6, bias=bias)
    image = torch.randn(2, 6, 9, 12, requires_grad=True)

    def gradients():
        return torch.autograd.grad(layer(image).square().sum(), [image, *layer.parameters()])

    expected = gradients()
    speed_up_depthwise(layer)
    assert type(layer) is not torch.nn.Conv2d
    torch.testing.assert_close(gradients(), expected, atol=1e-3, rtol=1e-4)
