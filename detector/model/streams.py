"""The paper's front end: a colour stream, a depth stream and their fusion (Sections 3.2 and 3.3)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rgbd_data.detector.model.involution import depth_weights, involve
from rgbd_data.detector.settings import Streams

LEAK = 0.1
FILTERS = 8  # of the convolution and the involution that the paper compares itself with


def _pointwise(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs), nn.LeakyReLU(LEAK, inplace=True)]


class HyperNetwork(nn.Module):
    """Equation 4: each pixel's kernel, from a number of parameters that does not depend on its size.

    N2 gives the coefficients of 1, x, y and x² + y², which map a kernel coordinate to its value.
    """

    basis: Tensor

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.n1 = nn.Sequential(*_pointwise(channels, 8), *_pointwise(8, 8), *_pointwise(8, 6))
        self.n2 = nn.Conv2d(6, 4, 1)
        y, x = torch.cartesian_prod(*[(torch.arange(size) - size // 2) / max(size // 2, 1)] * 2).T
        basis = torch.stack([torch.ones_like(x), x, y, x * x + y * y], 1) / size**2
        self.register_buffer("basis", basis, persistent=False)
        with torch.no_grad():  # start near a box filter, which passes the picture on
            self.n2.weight.mul_(0.25)
            self.n2.get_parameter("bias").copy_(torch.tensor([1.0, 0, 0, 0]))

    def forward(self, image: Tensor) -> Tensor:
        hidden = self.n1(image.contiguous(memory_format=torch.channels_last))
        weight = (self.basis @ self.n2.weight.flatten(1))[..., None, None]
        return F.conv2d(hidden, weight, self.basis @ self.n2.get_parameter("bias"))


class Involution(nn.Module):
    """Filters each pixel with the kernel that `generator` makes of it, times the `weights` if given."""

    def __init__(self, generator: nn.Module) -> None:
        super().__init__()
        self.generator = generator

    def kernels(self, image: Tensor, weights: Tensor | None = None) -> Tensor:
        kernels = self.generator(image).to(image.dtype, memory_format=torch.contiguous_format)
        return kernels if weights is None else kernels * weights

    def forward(self, image: Tensor, weights: Tensor | None = None) -> Tensor:
        return involve(image, self.kernels(image, weights))


def make_operator(name: str, channels: int, size: int) -> nn.Module:
    """One of the three layers of the paper's Table 8."""
    if name == "convolution":
        return nn.Conv2d(channels, FILTERS, size, padding=size // 2, bias=False)
    if name == "involution":
        return Involution(nn.Sequential(*_pointwise(channels, FILTERS), nn.Conv2d(FILTERS, size**2, 1)))
    return Involution(HyperNetwork(channels, size))


class Fusion(nn.Module):
    """Adds the colour features to a residual mapping of the depth features, then encodes and decodes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.residual = nn.Conv2d(channels, channels, 3, padding=1)
        self.encoder = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
        self.decoder = nn.ConvTranspose2d(channels, channels, 3, stride=2, padding=1, output_padding=1)

    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        joined = colour + depth + F.leaky_relu(self.residual(depth), LEAK)
        return joined + self.decoder(F.leaky_relu(self.encoder(joined), LEAK))


class Concatenation(nn.Module):
    def forward(self, colour: Tensor, depth: Tensor) -> Tensor:
        return torch.cat([colour, depth], 1)


class TwoStreams(nn.Module):
    """Colour and depth features of `channels` each, to fused features of `self.channels`."""

    def __init__(self, settings: Streams, channels: int, pool: bool) -> None:
        super().__init__()
        self.settings = settings
        self.colour = make_operator(settings.operator, channels, settings.kernel_size)
        self.depth = make_operator(settings.operator, channels, settings.kernel_size)
        self.pool = nn.MaxPool2d(2) if pool else nn.Identity()
        width = FILTERS if settings.operator == "convolution" else channels
        concatenate = settings.fusion == "concatenation"
        self.fusion = Concatenation() if concatenate else Fusion(width)
        self.channels = 2 * width if concatenate else width

    def forward(self, colour: Tensor, depth: Tensor, d: Tensor, valid: Tensor) -> Tensor:
        """`d` is the depth that Equation 3 compares, and `valid` is 0 where it is unknown."""
        settings = self.settings
        if settings.operator == "convolution" or settings.rbf == "none":
            colour = self.colour(colour)
        else:
            weights = depth_weights(d, valid, settings.kernel_size, settings.rbf, settings.gamma)
            colour = self.colour(colour, weights)
        colour, depth = (x.contiguous(memory_format=torch.channels_last) for x in (colour, self.depth(depth)))
        return self.fusion(self.pool(colour), self.pool(depth))
