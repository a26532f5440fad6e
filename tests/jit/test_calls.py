"""Tracing once, floats, empty arrays, updates in place, and errors."""

import inspect
import math
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import cuda_backend
import idxverify as iv
from cuda_backend import jit
from idxverify.check import in_place

torch = pytest.importorskip("torch")
close = torch.testing.assert_close


def add_norm(x, residual, weight, eps=1e-6):
    total = (x + residual).float()
    scale = torch.rsqrt(total.pow(2).mean(-1, keepdim=True) + eps)
    return (total * scale).to(x.dtype) * weight


@jit
def scaled(x, factor):
    return x * factor


def counting(function):
    """The jitted function, and a list that grows by one for each trace."""
    traces = []

    def counted(*args, **kwargs):
        traces.append(1)
        return function(*args, **kwargs)

    counted.__signature__ = inspect.signature(function)
    return jit(counted), traces


def test_one_trace_serves_every_shape_and_float(device):
    jitted, traces = counting(add_norm)
    for shape, eps in (((4, 8), 1e-6), ((1, 8), 0.5), ((3, 7), 2.0), ((3, 7), 3.0), ((1, 1), 1.0)):
        x, residual = torch.randn(2, *shape, device=device)
        weight = torch.randn(shape[1], device=device)
        close(jitted(x, residual, weight, eps=eps), add_norm(x, residual, weight, eps))
    assert len(traces) == 1
    close(jitted(x[None], residual[None], weight), add_norm(x[None], residual[None], weight))
    assert len(traces) == 2


def test_an_axis_of_one_broadcasts_and_a_branch_holds_for_its_sizes(device):
    def function(x, y):
        return x + y if x.shape[0] > 2 else x - y

    jitted, traces = counting(function)
    for rows, others in ((3, 3), (4, 1), (2, 2), (5, 5), (7, 1), (1, 1), (1, 4)):
        x, y = torch.randn(rows, 3, device=device), torch.randn(others, 3, device=device)
        close(jitted(x, y), function(x, y))
    assert len(traces) == 4


def test_a_constant_is_kept_by_its_value_and_type(device):
    jitted, x = jit(lambda x, factors: x * factors[0]), torch.arange(3, device=device)

    assert [jitted(x, (n,)).dtype for n in (2, 2.0)] == [torch.int64, torch.float32]
    with pytest.raises(iv.InputError, match="factors is a list"):
        jitted(x, [2])


def test_numpy_copies_a_single_element(simulated):
    def swap_ends(x):
        x[0], x[-1] = x[-1], x[0]

    jit(swap_ends)(x := np.arange(3))

    assert x.tolist() == [2, 1, 0]


def test_numpy_arrays_come_back_and_have_pytorchs_methods(device):
    x = np.arange(6, dtype="float16").reshape(2, 3)

    result = jit(lambda x, s: x.float().mean(-1, keepdim=True) * s)(x, 2.0)

    assert (type(result), result.dtype, result.tolist()) == (np.ndarray, "float32", [[2], [8]])


@pytest.mark.gpu
def test_cupy_arrays_come_back():
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(8, dtype="float32")

    jit(lambda x, s: x.__imul__(s))(x, 2.0)

    assert isinstance(result := scaled(x, 0.5), cupy.ndarray) and result.tolist() == [*range(8)]
    assert scaled(x[:0], 1.0).shape == (0,)


def test_empty_arrays_give_what_pytorch_gives(device):
    def function(x, y):
        return (
            add_norm(x, x, y),
            x.sum(0),
            torch.cat([x, y[None]]),
            x.softmax(0),
            y.bfloat16().repeat(250).abs().sum(),
        )

    x, y = torch.ones(0, 4, device=device), torch.randn(4, device=device)

    close(jit(function)(x, y), function(x, y))


def step(weight, gradient, momentum, rate):
    momentum.mul_(0.9).add_(gradient)
    weight -= rate * momentum
    return weight


def parts(x, y, z, rate):
    x[:, :2] *= rate
    x[-1] = y[0]
    z.T[1:] += 1
    y[y < 0] = 0.0
    return x[0] + 1


def softmax(x, y, z, rate):
    x.copy_(x.softmax(-1))


def reverse(x, y, z, rate):
    x += x.flip(0)


def swap(x, y, z, rate):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def centre(x, y, z, rate):
    x -= x.mean(0)


@pytest.mark.parametrize("function", [step, parts, softmax, reverse, swap, centre])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:, 1:]], ids=["whole", "slice"])
def test_an_update_in_place_does_what_pytorch_does(function, view, device):
    ours = [torch.randn(150, 8, device=device) for _ in range(3)]
    theirs = [x.clone() for x in ours]

    result = jit(function)(*(given := list(map(view, ours))), 0.1)

    close((result, ours), (function(*map(view, theirs), 0.1), theirs))
    assert function is not step or result is given[0]


@pytest.mark.parametrize(("function", "is_safe"), [(step, True), (softmax, True), (reverse, False)])
def test_it_runs_in_place_only_if_that_is_proved(function, is_safe):
    found = jit(function).inspect(*torch.ones(3, 4, 8), 0.1)

    assert found.is_in_place == is_safe == ("* x_," in found.source.replace("weight", "x"))


def test_a_hazard_that_the_proof_missed_would_be_seen(monkeypatch):
    from emulated_gpu import emulated_gpu

    monkeypatch.setattr(in_place, "_steps", lambda *_: iter(()))
    x = torch.arange(1200.0).reshape(150, 8)
    wanted = x + x.flip(0)

    with emulated_gpu():
        jit(reverse)(x, x.clone(), x.clone(), 0.1)

    assert not torch.equal(x, wanted)


def test_an_updated_array_may_not_overlap_another(device):
    x = torch.ones(4, 4, device=device)

    with pytest.raises(iv.InputError, match="weight is changed in place, and shares memory with"):
        jit(step)(x, x[:1], x.clone(), 0.1)


def test_an_index_out_of_range_is_an_error(device):
    gather = jit(lambda x, i: x[i])

    with pytest.raises(iv.InputError, match=r"out of range|outside"):
        gather(torch.ones(4, device=device), torch.tensor([9], device=device))
        gather.check_indices()


WEIGHT = torch.ones(4)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, s: x @ x, "Keep matrix products outside"),
        (lambda x, s: x.cumsum(0), "cumsum cannot be traced"),
        (lambda x, s: np.sort(x), "sort cannot be traced"),
        (lambda x, s: x if x.sum() > 0 else -x, "Use where"),
        (lambda x, s: x * x.sum().item(), "no values"),
        (lambda x, s: x / math.sqrt(x.shape[0]), r"n \*\* 0.5"),
        (lambda x, s: x * math.sqrt(s), "passed at each launch"),
        (lambda x, s: x * WEIGHT, "not among its arguments"),
        (lambda x, s: WEIGHT * x, "not among its arguments"),
        (lambda x, s: x + x[1:], "must broadcast"),
        (lambda x, s: x.view(-1).add_(1), "may or may not copy"),
        (lambda x, s: (x.contiguous(), x.add_(1))[0] + 1, "read after its source has changed"),
        (lambda x, s: x + torch.zeros(size=(4,)), "size"),
        (lambda x, s: x.int().div_(2), "cannot hold a result in floats"),
        (lambda x, s: x.narrow(0, 3, 2), "reaches past"),
        (lambda x, s: x.sum(colour=1), "with these arguments"),
    ],
)
def test_what_cannot_be_traced_is_an_error_at_the_users_line(function, message, simulated):
    place = f"test_calls.py:{function.__code__.co_firstlineno}: "

    with pytest.raises(iv.InputError, match=f"{place}.*{message}"):
        jit(function)(torch.ones(4), 1.0)


@pytest.mark.skipif(cuda_backend.gpu_available(), reason="there is a GPU")
def test_with_no_gpu_and_no_simulator_the_error_says_so(monkeypatch):
    monkeypatch.delenv("IDXVERIFY_SIMULATE", raising=False)

    with pytest.raises(cuda_backend.DeviceError, match="IDXVERIFY_SIMULATE=1"):
        scaled(np.ones(3), 2.0)


def test_an_inspection_says_what_runs_and_why():
    found = jit(add_norm).inspect(*torch.ones(2, 9, 4096), torch.ones(4096), arch="sm_90")

    assert found.report and "float eps_value_" in found.source and found.sizes["x_1"] == 4096
    assert "x_1 % 4 == 0" in str(found.condition) and "x_1 <= " in found.passed_over[-1]
    assert 16 <= found.registers <= 255 and found.shared_bytes > 0


def test_prepared_variants_are_not_compiled_again(monkeypatch):
    (jitted := jit(lambda x: x + 1)).prepare(torch.ones(8), arch="sm_90")
    monkeypatch.setattr("cuda_backend.nvrtc.compile_cubin", None)

    assert jitted.inspect(torch.ones(14)[::2], arch="sm_90").report


def test_functions_and_kernels_work_in_other_processes(simulated):
    x = iv.tensor("x", ["n"], "float32")
    kernel = cuda_backend.compile(iv.Fusion([x], [-x]), arch="sm_90")

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(scaled, np.ones(2), 3.0).result().tolist() == [3, 3]
        assert pool.submit(getattr, kernel, "source").result() == kernel.source
    assert pickle.loads(pickle.dumps(jit(add_norm))).__wrapped__ is add_norm
