import pytest
import torch

from rgbd_data.detector.model.feature_noise import channel_dropout, dsu


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.fixture
def features():
    return torch.rand(64, 16, 6, 6, generator=seeded()) + torch.rand(64, 16, 1, 1, generator=seeded(1))


def test_dsu_moves_most_crops_and_keeps_each_channels_pattern(features):
    moved = dsu(features, 0.7, seeded())
    assert 0.5 < (moved != features).flatten(1).any(1).float().mean() < 0.9
    before, after = (torch.nn.functional.instance_norm(x) for x in (features, moved))
    torch.testing.assert_close(after, before, atol=1e-3, rtol=0)


def test_a_lone_flat_crop_stays_as_it_is():
    flat = torch.ones(1, 4, 6, 6, requires_grad=True)
    dsu(flat, 0.7, seeded()).sum().backward()
    assert torch.equal(dsu(flat, 0.7, seeded()), flat) and flat.grad.isfinite().all()


def test_dropout_drops_whole_channels_and_keeps_the_mean(features):
    left = channel_dropout(features, 0.15, seeded())
    assert torch.equal((left == 0).any(dim=(2, 3)), (left == 0).all(dim=(2, 3)))
    assert (left == 0).float().mean().item() == pytest.approx(0.15, abs=0.03)
    assert left.mean().item() == pytest.approx(features.mean().item(), rel=0.05)
