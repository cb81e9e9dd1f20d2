"""The paper's model (Section 3.1): the two streams, 13 convolutions and a YOLOv2 head."""

import torch
from torch import Tensor, nn

from rgbd_data.detector.model.batch import Inputs, Targets
from rgbd_data.detector.model.feature_noise import FeatureNoise
from rgbd_data.detector.model.streams import LEAK, TwoStreams
from rgbd_data.detector.model.yolo import ANCHORS, decode, yolo_loss
from rgbd_data.detector.settings import PAPER_SIZE, ModelConfig

BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))
PRIOR_LOGIT = -3.0


def unit_depth(depth: Tensor) -> tuple[Tensor, Tensor]:
    """Each picture's readings stretched to run from 0 to 1, and where there are any: (B, 1, H, W)."""
    depth = depth[:, None]
    valid = torch.sign(depth)
    far = depth.amax((2, 3), keepdim=True)
    near = (depth + (1 - valid) * far).amin((2, 3), keepdim=True)
    return (depth - near) / (far - near).clamp(min=1e-12) * valid, valid


class PaperNetwork(nn.Module):
    nms_iou = 0.5
    masks = None

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.classes = len(config.classes)
        self.streams = TwoStreams(config.streams, 3, pool=True)
        layers: list[nn.Module] = []
        channels = self.streams.channels
        for block in BLOCKS:
            for width in block:
                layers += [nn.Conv2d(channels, width, 3, padding=1), nn.BatchNorm2d(width)]
                layers.append(nn.LeakyReLU(LEAK, inplace=True))
                channels = width
            layers.append(nn.MaxPool2d(2))
        self.backbone = nn.Sequential(*layers[:-1])
        self.head = nn.Conv2d(channels, len(ANCHORS) * (5 + self.classes), 1)
        self.head.weight.data.mul_(0.1)
        self.head.get_parameter("bias").data.view(len(ANCHORS), -1)[:, 4] = PRIOR_LOGIT

    def forward(self, inputs: Inputs) -> Tensor:
        """(B, rows, columns, anchors, 5 + classes): tx, ty, tw, th, to and the class logits."""
        depth, valid = unit_depth(inputs.depth)
        # Neighbours differ less in a larger picture; this keeps gamma's meaning that of the paper's size.
        d = depth * (max(depth.shape[2:]) / PAPER_SIZE)
        colour = inputs.rgb.permute(0, 3, 1, 2).float() / 255
        features = self.backbone(self.streams(colour, depth.expand(-1, 3, -1, -1), d, valid))
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features.float()).permute(0, 2, 3, 1).unflatten(3, (len(ANCHORS), -1))

    def candidates(self, inputs: Inputs) -> tuple[Tensor, ...]:
        """Boxes, (B, A, 4), and their scores, (B, A, classes)."""
        raw = self(inputs)
        scores = raw[..., 4:5].sigmoid() * raw[..., 5:].softmax(-1)
        return decode(raw).flatten(1, 3), scores.flatten(1, 3)

    def loss(self, inputs: Inputs, targets: Targets, seen: int, noise: FeatureNoise | None = None) -> Tensor:
        return yolo_loss(self(inputs), targets, seen)

    def class_rows(self, index: int) -> dict[str, list[int]]:
        """The rows of each parameter that belong to one class or, for -1, to none."""
        places = [5 + index] if index >= 0 else range(5)
        rows = [anchor * (5 + self.classes) + place for anchor in range(len(ANCHORS)) for place in places]
        return {"head.weight": rows, "head.bias": rows}
