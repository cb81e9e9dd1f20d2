import math

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from rgbd_data.detector.inference.folding import fold_batch_norm
from rgbd_data.detector.model.aligned_loss import aligned_loss
from rgbd_data.detector.model.batch import MASK_SIDE, Inputs, Targets
from rgbd_data.detector.model.boxes import cell_centres, from_centres
from rgbd_data.detector.model.checkpoint import Checkpoint, build_network, copy_weights
from rgbd_data.detector.model.paper import unit_depth
from rgbd_data.detector.model.streams import make_operator
from rgbd_data.detector.model.yolo import ANCHORS, PRIOR_PICTURES, decode, yolo_loss
from rgbd_data.detector.settings import ModelConfig, Streams
from rgbd_data.detector.training.muon import orthogonalised
from rgbd_data.errors import InputError


def keras_count(module):
    """The paper counts batch normalisation's running mean and variance too."""
    return sum(tensor.numel() for tensor in module.state_dict().values() if tensor.ndim)


def inputs(count=2, height=64, width=96):
    torch.manual_seed(0)
    rgb, depth = 255 * torch.rand(count, height, width, 3), 500 + 50 * torch.rand(count, height, width)
    return Inputs(rgb, depth, torch.full((count,), 100.0), torch.ones(count))


def targets(boxes, labelled, ignored=False):
    """Boxes of class 0, in picture 0."""
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    masks = torch.full((len(boxes), MASK_SIDE, MASK_SIDE), 255, dtype=torch.uint8)
    return Targets(
        zeros, zeros, torch.tensor(boxes).view(-1, 4), zeros.bool() | ignored, torch.tensor(labelled), masks
    )


def test_the_papers_model_has_its_parameters_and_flops_within_one_percent():
    network = build_network(ModelConfig("paper", tuple("abcdefghijklmnopqrs"), 416)).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        assert network(inputs(1, 416, 416)).shape == (1, 13, 13, 5, 24)
    assert keras_count(network) == pytest.approx(14_808_688, rel=0.01)
    assert counter.get_total_flops() == pytest.approx(26.72e9, rel=0.01)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("convolution", [216, 600, 1176]), ("involution", [145, 289, 505]), ("hyper-involution", [274] * 3)],
)
def test_parameters_grow_with_the_kernel_as_in_table_8(name, counts):
    assert [keras_count(make_operator(name, 3, size)) for size in (3, 5, 7)] == counts


@pytest.mark.parametrize(
    "streams",
    [
        Streams(operator="convolution", fusion="concatenation"),
        Streams(operator="involution", kernel_size=5),
        Streams(rbf="wendland", gamma=2),
        Streams(rbf="none"),
    ],
)
def test_each_ablation_trains_all_of_its_parameters(streams):
    network = build_network(ModelConfig("paper", ("a", "b"), 96, streams=streams))
    network.loss(inputs(), targets([[10.0, 10, 50, 40]], [[True, True]] * 2), 0).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())
    assert all(p.grad.any() for p in network.streams.parameters() if p.ndim > 1)


def test_the_papers_depth_runs_from_0_to_1_in_any_unit_and_skips_holes():
    for unit in (1, 0.001):
        depth, valid = unit_depth(unit * torch.tensor([[[0.0, 500, 750, 1500]]]))
        assert depth.ravel().tolist() == pytest.approx([0, 0, 0.25, 1])
        assert valid.ravel().tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("model", ["mobilenetv4_conv_small", "resnet10t", "convnext_atto", "test_vit"])
def test_depth_reaches_the_boxes_through_any_kind_of_backbone(model):
    network = build_network(ModelConfig(model, ("a",), 96))
    given = inputs()
    boxes, scores = network.candidates(given)
    assert boxes.shape == (2, 8 * 12 + 4 * 6 + 2 * 3, 4)
    assert not torch.equal(scores, network.candidates(given._replace(depth=0 * given.depth))[1])


@pytest.mark.parametrize(
    "model", ["no_such_net", "hf-hub:somebody/resnet18", "local-dir:resnet18", "resnet18.no_tag"]
)
def test_a_name_that_is_no_backbone_is_refused(model):
    with pytest.raises(InputError, match="--model"):
        build_network(ModelConfig(model, ("a",), 96))


def test_yolo_loss_equals_a_case_worked_out_by_hand():
    raw = torch.zeros(1, 1, 1, 5, 7)  # each anchor, centred, with confidence 1/2 and two even classes
    half_width, half_height = 16 * ANCHORS[0][0], 16 * ANCHORS[0][1]
    box = [16 - half_width, 16 - half_height, 16 + half_width, 16 + half_height]
    assert decode(raw)[0, 0, 0, 0].tolist() == pytest.approx(box)
    loss = yolo_loss(raw, targets([box], [[True, True]]), PRIOR_PICTURES)
    assert loss.item() == pytest.approx(5 * 0.5**2 + 4 * 0.5**2 + math.log(2), rel=1e-4)


def test_yolo_loss_spares_what_a_picture_does_not_label():
    raw = torch.zeros(1, 2, 2, 5, 7)
    raw[..., 6] = 30  # every slot is sure of class 1
    assert yolo_loss(raw, targets([], [[True, True]]), PRIOR_PICTURES) == pytest.approx(20 * 0.5**2)
    assert yolo_loss(raw, targets([], [[True, False]]), PRIOR_PICTURES) == pytest.approx(0, abs=1e-6)


def class_gradients(given):
    centres = cell_centres(8, 8, 8, torch.device("cpu"))
    logits = torch.full((1, 64, 2), -3.0, requires_grad=True)
    aligned_loss(logits, from_centres(centres, torch.full((64, 2), 24.0))[None], centres, given)[0].backward()
    return logits.grad.view(8, 8, 2)


def test_an_unlabelled_class_is_not_punished():
    gradients = class_gradients(targets([[8.0, 8, 32, 32]], [[True, False]]))
    assert gradients[2, 2, 0] < 0 < gradients[7, 7, 0]
    assert not gradients[..., 1].any()


def test_a_crowd_is_neither_rewarded_nor_punished():
    gradients = class_gradients(targets([[8.0, 8, 32, 32]], [[True, True]], ignored=True))
    assert not gradients[1:4, 1:4, 0].any()
    assert (gradients[5:, :, 0] > 0).all() and (gradients[..., 1] > 0).all()


def test_a_part_smaller_than_a_cell_still_trains_one():
    assert (class_gradients(targets([[14.0, 14, 18, 18]], [[True, True]]))[..., 0] < 0).any()


@pytest.mark.parametrize("model", ["paper", "test_resnet"])
def test_fine_tuning_keeps_the_outputs_of_classes_with_the_same_name(model):
    config = ModelConfig(model, ("a", "b"), 96)
    old, new = build_network(config).eval(), build_network(ModelConfig(model, ("c", "d", "a"), 96)).eval()
    copy_weights(Checkpoint(config, old, 0.5, {}), new, ("c", "d", "a"))
    before, after = old(inputs()), new(inputs())
    if model == "paper":
        torch.testing.assert_close(after[..., [0, 1, 2, 3, 4, 7]], before[..., :6])
    else:
        torch.testing.assert_close(after[0].logits[..., 2], before[0].logits[..., 0])
        torch.testing.assert_close(after[0].box_xyxy, before[0].box_xyxy)


@pytest.mark.parametrize(
    ("model", "foldable"), [("mobilenetv4_conv_small", True), ("paper", True), ("resnetv2_18", False)]
)
@pytest.mark.slow
def test_folding_batch_normalisation_changes_no_result(model, foldable):
    network = build_network(ModelConfig(model, ("a",), 96))
    for _ in range(30):  # to give the statistics real values
        network.candidates(inputs(4, 64, 64))
    fast = fold_batch_norm(network)
    torch.testing.assert_close(
        fast.candidates(inputs()), network.eval().candidates(inputs()), atol=1e-2, rtol=1e-3
    )
    assert any(isinstance(layer, torch.nn.BatchNorm2d) for layer in fast.modules()) != foldable


def test_two_boxes_in_one_cell_train_two_anchors():
    raw = torch.zeros(1, 1, 1, 5, 7, requires_grad=True)
    yolo_loss(raw, targets([[0.0, 0, 20, 20], [10.0, 10, 32, 32]], [[True, True]]), PRIOR_PICTURES).backward()
    assert raw.grad[0, 0, 0, :, 5].bool().tolist() == [True, True, False, False, False]


def test_a_batch_with_no_objects_only_lowers_scores():
    assert (class_gradients(targets([], [[True, True]])) > 0).all()


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_muon_keeps_an_updates_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape) * torch.linspace(0.2, 2, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix[None])[0] @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < sizes.diag().min() < sizes.diag().max() < 1.25
