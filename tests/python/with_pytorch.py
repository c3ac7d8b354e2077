"""What needs PyTorch itself. `./dev tier4 pytorch` installs it, and runs this."""

import gc

import networks
import pytest
import torch

import treadle


@pytest.mark.parametrize("name", networks.CASES)
def test_values_gradients_and_steps(name):
    networks.assert_alike(networks.outcome(treadle, name), networks.outcome(torch, name))


@pytest.mark.parametrize("dtype", [dtype.name for dtype in treadle.DType])
def test_memory_goes_both_ways_without_a_copy(dtype):
    whole = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))
    for theirs in (whole, whole.T, whole[1:, ::2], whole[1, 2], whole[:0]):
        ours = treadle.from_dlpack(theirs)
        back = torch.from_dlpack(ours)
        assert (ours.dtype.name, ours.tolist(), back.tolist()) == (dtype, theirs.tolist(), theirs.tolist())
        assert theirs.numel() == 0 or (back.data_ptr(), back.stride()) == (theirs.data_ptr(), theirs.stride())
        assert treadle.tensor(theirs).tolist() == treadle.tensor(theirs.tolist(), theirs.dtype).tolist()
    treadle.from_dlpack(whole)[0] = 1
    assert whole[0].tolist() == [1] * 4


def test_memory_outlives_its_producer():
    ours, theirs = treadle.from_dlpack(torch.arange(1e6)), torch.from_dlpack(treadle.arange(1e6))
    gc.collect()
    torch.zeros(10**6), treadle.zeros(10**6)
    theirs += 1
    assert (ours[-1].item(), theirs[-1].item()) == (999_999, 1_000_000)


@pytest.mark.parametrize(
    "theirs",
    [torch.ones(2, requires_grad=True), torch.tensor([1j]).conj(), torch.tensor([1j, 2j]).conj().imag],
    ids=["taped", "conjugate", "negated"],
)
def test_what_cannot_be_shared_can_be_copied(theirs):
    with pytest.raises(BufferError):
        treadle.from_dlpack(theirs)
    assert treadle.asarray(theirs).tolist() == theirs.tolist()


def test_an_expanded_tensor_is_read_only():
    ours = treadle.from_dlpack(torch.arange(3).expand(2, 3))
    assert ours.sum().item() == 6 and not ours.writeable


@pytest.mark.parametrize("network", [networks.transformer, networks.convolutional])
def test_a_state_goes_both_ways(network):
    (ours, x, _), (theirs, same_x, _) = network(treadle), network(torch)
    with torch.no_grad():
        for parameter in theirs.parameters():
            parameter.mul_(1.5)
    ours.load_state_dict(theirs.state_dict())
    torch.testing.assert_close(torch.from_dlpack(ours(x).detach()), theirs(same_x), rtol=1e-4, atol=1e-4)
    theirs.load_state_dict({name: torch.from_dlpack(x) for name, x in ours.state_dict().items()})


def test_muon_follows_pytorchs():
    """PyTorch orthogonalizes in bfloat16, so the steps agree only that far."""
    start, gradient = networks.draws(0, 8, 5), networks.draws(1, 8, 5)
    steps = []
    for lib, options in ((treadle, {}), (torch, {"adjust_lr_fn": "match_rms_adamw"})):
        weight = lib.tensor(start, requires_grad=True)
        weight.grad = lib.tensor(gradient)
        lib.optim.Muon([weight], lr=0.1, **options).step()
        steps.append(torch.from_dlpack(weight.detach()) - torch.tensor(start))
    assert torch.linalg.norm(steps[0] - steps[1]) < 0.05 * torch.linalg.norm(steps[1])
