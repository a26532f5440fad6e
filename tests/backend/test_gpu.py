import numpy as np
import pytest
from workloads import WORKLOADS, assert_same, every_operation, random_array

import cuda_backend
import idxverify as iv

pytestmark = pytest.mark.gpu

X = iv.tensor("x", ["m", "n"], "float32")
NEGATE = iv.Fusion([X], [-X])


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_kernel_gives_what_numpy_gives(name):
    workload = WORKLOADS[name]
    kernel = cuda_backend.compile(workload.fusion())
    for seed in range(6):
        arrays = workload.arrays(seed, sizes=(1, 3, 8, 67))
        assert_same(kernel(*arrays), workload.function(np, *arrays))


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "int64", "int8", "bool"]
)
def test_every_operation_matches_numpy_on_awkward_values(dtype):
    schedule, arrays, wanted = every_operation(dtype)
    for got, (want, tolerance) in zip(cuda_backend.compile(schedule)(*arrays), wanted, strict=True):
        assert_same(got, want, tolerance)


def test_a_domains_kernel_counts_one_visit_to_each_element():
    domain = iv.Domain(["n", 6]).merge(0, 1).split(0, 32).resize(1, 1, 1)
    assert_same(cuda_backend.compile(domain)(sizes={"n": 77}), np.ones((77, 6), "int32"))


def test_torch_tensors_run_in_place_whatever_their_layout():
    torch = pytest.importorskip("torch")
    kernel, base = cuda_backend.compile(NEGATE), torch.randn(33, 40, device="cuda")
    for view in (
        base,
        base.T,
        base[::2, 3:],
        base.view(-1)[1:801].view(20, 40),
        base[:1].expand(5, 40),
    ):
        assert torch.equal(kernel(view), -view)


def test_cupy_arrays_run_in_place_whatever_their_layout():
    cupy = pytest.importorskip("cupy")
    kernel, base = cuda_backend.compile(NEGATE), cupy.asarray(random_array([33, 40], "float32"))
    for view in (base, base.T, base[::-2, ::-1], base.reshape(-1)[1:801].reshape(20, 40)):
        assert_same(kernel(view).get(), -view.get())


def test_a_launch_waits_its_turn_on_the_callers_stream():
    torch = pytest.importorskip("torch")
    kernel, x = cuda_backend.compile(NEGATE), torch.zeros(64, 64, device="cuda")
    kernel(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert kernel(x.fill_(3)).eq(-3).all()


def test_arrays_on_the_wrong_device_or_of_mixed_kinds_are_refused():
    torch = pytest.importorskip("torch")
    kernel = cuda_backend.compile(WORKLOADS["mask"].fusion())
    with pytest.raises(iv.InputError, match="on one GPU"):
        kernel(torch.ones(2, 8), torch.ones(8, device="cuda"))
    with pytest.raises(iv.InputError, match="all NumPy, all PyTorch or all CuPy"):
        kernel(np.ones((2, 8), "f4"), torch.ones(8, device="cuda"))


def test_a_huge_tensor_takes_the_64_bit_variants():
    torch = pytest.importorskip("torch")
    x = iv.tensor("x", ["m", "n"], "int8")
    kernel = cuda_backend.compile(iv.Fusion([x], [iv.pad(x, ((0, 0), (1, 2)))]))
    base = torch.randint(-128, 128, (2**16 + 1, 2**15 + 3), dtype=torch.int8, device="cuda")
    for view in (base, base[:, 1:]):
        assert torch.equal(kernel(view), torch.nn.functional.pad(view, (1, 2)))
