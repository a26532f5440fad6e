"""What the launcher owes to PyTorch: it tells autograd of a write, and needs real storage."""

import pytest

import cuda_backend
import idxverify as iv
from cuda_backend.arrays import library_of

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X = iv.tensor("x", ["m", "n"], "float32")
NEGATE = iv.Fusion([X], [-X])


class Wrapper(torch.Tensor):
    """Made as DTensor and the quantized tensors are."""

    @staticmethod
    def __new__(cls, x):
        return cls._make_wrapper_subclass(cls, x.shape, x.stride(), 8, device=x.device)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise NotImplementedError(function)


def fake_mode():
    return torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True)


def freed(x):
    view = torch.cat([x, x])[len(x) :]
    view.untyped_storage().resize_(0)
    return view


WITHOUT_STORAGE = {
    "wrapper": Wrapper,
    "masked": lambda x: torch.masked.masked_tensor(x, x > 0),
    "meta": lambda x: x.to("meta"),
    "fake": lambda x: fake_mode().from_tensor(x),
    "freed": freed,
    "lazy": lambda x: torch.nn.UninitializedParameter(device=x.device),
    "sparse": lambda x: x.to_sparse(),
    "compressed": lambda x: x.to_sparse_csr(),
    "nested": lambda x: torch.nested.nested_tensor(list(x)),
}
REFUSAL = "no storage|Sparse and nested"


@pytest.mark.parametrize("kind", WITHOUT_STORAGE)
def test_a_tensor_without_storage_is_refused_before_any_gpu_is_needed(kind):
    with pytest.raises(iv.InputError, match=REFUSAL):
        cuda_backend.compile(NEGATE, arch="sm_90")(WITHOUT_STORAGE[kind](torch.ones(4, 8)))


@pytest.mark.parametrize("transform", [torch.vmap, torch.func.functionalize])
def test_a_tensor_that_is_being_traced_is_refused(transform):
    with pytest.raises(iv.InputError, match="no storage"):
        transform(cuda_backend.compile(NEGATE, arch="sm_90"))(torch.ones(4, 8))


def test_a_write_is_announced_to_autograd():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()

    library_of([saved]).overwrite([saved[1:]])

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.gpu
@pytest.mark.parametrize("kind", WITHOUT_STORAGE)
def test_a_cached_plan_refuses_a_tensor_without_storage_and_the_gpu_lives(kind):
    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")
    kernel(x, out=kernel(x))

    with pytest.raises(iv.InputError, match=REFUSAL):
        kernel(WITHOUT_STORAGE[kind](x))
    with pytest.raises(iv.InputError, match=REFUSAL):
        kernel(x, out=WITHOUT_STORAGE[kind](x))

    assert torch.equal(kernel(x), -x)


@pytest.mark.gpu
def test_a_dtensor_is_refused_and_its_local_part_runs():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import DTensor
    from torch.testing._internal.distributed.fake_pg import FakeStore

    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        whole = DTensor.from_local(x, init_device_mesh("cuda", (1,)))
        with pytest.raises(iv.InputError, match="DTensor has no storage"):
            kernel(whole)
        assert torch.equal(kernel(whole.to_local()), -x)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.gpu
def test_a_fake_output_is_never_written_to():
    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")

    with fake_mode(), pytest.raises(iv.InputError, match="no storage"):
        kernel(x)

    assert torch.equal(kernel(x), -x)


@pytest.mark.gpu
def test_a_subclass_with_storage_runs_and_an_empty_tensor_is_called_empty():
    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")

    assert torch.equal(kernel(torch.nn.Parameter(x)), -x)
    with pytest.raises(iv.InputError, match="is empty"):
        kernel(x[:0])


@pytest.mark.gpu
def test_backward_notices_that_out_overwrote_what_it_saved():
    kernel = cuda_backend.compile(iv.Fusion([X], [-X, X + 1]))
    x, first, second = (torch.ones(4, 8, device="cuda") for _ in range(3))
    weight = torch.ones_like(x, requires_grad=True)
    losses = [(weight * saved).sum() for saved in (x, first, second)]

    kernel(x, out=(first, second))

    losses[0].backward()
    assert weight.grad.eq(1).all()
    for loss in losses[1:]:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.gpu
def test_out_may_be_a_leaf_or_for_inference_but_not_a_recorded_result():
    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")
    leaf = torch.ones_like(x, requires_grad=True)
    with torch.inference_mode():
        unversioned = torch.empty_like(x)

    for recorded in (leaf * 2, (leaf * 2).view(4, 8)):
        with pytest.raises(iv.InputError, match="autograd has recorded"):
            kernel(x, out=recorded)
        assert recorded.eq(2).all()
    for out in (leaf, unversioned, (leaf * 2).detach()):
        assert torch.equal(kernel(x, out=out), -x)
