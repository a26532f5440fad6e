import numpy as np
import pytest
from arrangements import ARRANGEMENTS, SIZES, arrays_at
from layers import LAYERS
from random_fusions import on_gpu, trial
from row_layers import ROW_LAYERS, calls
from schedules import CASES, assert_close
from suite_cases import SUITE, agrees, all_agree, arrays_for
from workloads import PICKING, WORKLOADS, assert_same, every_operation, random_array, random_window

import cuda_backend
import idxverify as iv
from cuda_backend.arrays import library_of
from cuda_backend.launch import LaunchPlan
from idxverify.ir.functions import FLOAT_FUNCTIONS
from idxverify.simulator.running import layout_of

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


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_gives_what_numpy_gives(name):
    layer = LAYERS[name]
    kernel = cuda_backend.compile(layer.fusion())
    for seed in range(4):
        arrays = layer.arrays(seed, sizes=(1, 3, 8, 67, 520))
        assert_same(kernel(*arrays), np.asarray(layer.function(np, *arrays)), 1e-3)


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_each_function_gives_what_the_simulator_gives(dtype):
    x, array = iv.tensor("x", ["n"], dtype), random_array([300], dtype) / np.dtype(dtype).type(8)
    schedule = iv.Schedule(iv.Fusion([x], [getattr(iv, name)(x) for name in FLOAT_FUNCTIONS]))
    results = cuda_backend.compile(schedule)(array)
    for got, want in zip(results, iv.simulate(schedule, array), strict=True):
        assert_same(got, want, 1e-2 if want.itemsize == 2 else 1e-5)


@pytest.mark.parametrize(
    "dtype", ["float32", "float64", "float16", "bfloat16", "int64", "int8", "bool"]
)
def test_every_operation_matches_numpy_on_awkward_values(dtype):
    schedule, arrays, wanted = every_operation(dtype)
    for got, (want, tolerance) in zip(cuda_backend.compile(schedule)(*arrays), wanted, strict=True):
        assert_same(got, want, tolerance)


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_an_arrangement_gives_what_numpy_gives(name):
    layer, _ = ARRANGEMENTS[name]
    kernel = cuda_backend.compile(layer.fusion())
    for sizes in SIZES:
        arrays = arrays_at(layer, sizes)
        assert all_agree(kernel(*arrays), layer.results(np, *arrays))


@pytest.mark.parametrize("name", PICKING)
def test_lanes_pick_their_own_elements(name):
    function, width = PICKING[name]
    x, array = (
        iv.tensor("x", ["m", f"{width}*n"], "float16"),
        random_array([3, width * 32], "float16"),
    )

    assert_same(cuda_backend.compile(iv.Fusion([x], [function(iv, x)]))(array), function(np, array))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("count", [1, 2, 5, 17])
def test_a_load_under_a_guard_for_each_lane_leaves_an_equal_one_without_a_guard_alone(dtype, count):
    def first_doubled(xp, x):
        first = xp.pad(x[:, :count] * 2, [(0, 0), (0, x.shape[1] - count)])
        return xp.where(xp.arange(x.shape[1]) < count, first, x)

    x, array = iv.tensor("x", ["m", "n"], dtype), random_array([150, 32], dtype)
    kernel = cuda_backend.compile(iv.Fusion([x], [first_doubled(iv, x)]))

    assert_same(kernel(array), first_doubled(np, array))


@pytest.mark.parametrize("seed", range(12))
def test_a_random_window_over_a_border_is_right(seed):
    layer, arrays = random_window(seed)

    assert_same(cuda_backend.compile(layer.fusion())(*arrays), layer.function(np, *arrays))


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


@pytest.mark.parametrize("name", CASES)
def test_buffers_barriers_and_reductions_give_what_numpy_gives(name):
    schedule, arrays, expected = CASES[name]
    assert_close(cuda_backend.compile(schedule)(*arrays), expected)


def test_random_schedules_give_what_numpy_gives():
    assert {trial(seed, on_gpu)[0] for seed in range(20)} <= {"inlined", "accepted", "refused"}


@pytest.mark.parametrize("name", SUITE)
def test_every_variant_of_an_automatic_kernel_runs(name):
    torch = pytest.importorskip("torch")
    workload = SUITE[name]
    kernel = cuda_backend.compile(workload.fusion())
    library = library_of([torch.empty(1)])
    for variant in kernel.variants:
        program = variant._lowered.program
        arrays, sizes = arrays_for(workload, program)
        whole = (array if array.base is None else array.base for array in arrays)
        on_device = [torch.from_numpy(array.reshape(-1).view("u1")).cuda() for array in whole]
        layouts = list(map(layout_of, arrays))
        plan = LaunchPlan(program, variant._emitted, variant.cubin, layouts, sizes, 0)
        [result] = plan.run(library, on_device, ())
        expected = workload.function(np, *arrays)
        got = result.reshape(-1).view(torch.uint8).cpu().numpy().view(expected.dtype)
        assert agrees(got.reshape(result.shape), expected), variant


@pytest.mark.parametrize("name", ROW_LAYERS)
@pytest.mark.parametrize("padding", [0, 16])
def test_rows_of_every_length_give_what_numpy_gives(name, padding):
    torch = pytest.importorskip("torch")
    layer = ROW_LAYERS[name]
    kernel = cuda_backend.compile(layer.fusion())

    def on_device(view):
        whole = torch.from_numpy(view.base.view("u1")).cuda()
        return whole.view(getattr(torch, view.dtype.name))[..., : view.shape[-1]]

    for arrays in calls(layer, padding):
        results = kernel(*map(on_device, arrays))
        results = results if isinstance(results, tuple) else (results,)
        for got, want in zip(results, layer.results(np, *arrays), strict=True):
            assert agrees(got.view(torch.uint8).cpu().numpy().view(want.dtype), want), want.shape


def test_out_takes_the_result_and_must_be_memory_of_its_own():
    torch = pytest.importorskip("torch")
    kernel, x = cuda_backend.compile(NEGATE), torch.randn(4, 8, device="cuda")
    out, on_host = torch.empty_like(x), np.empty((8, 4), "f4").T
    assert kernel(x, out=out) is out and torch.equal(out, -x)
    assert kernel(x.cpu().numpy(), out=on_host) is on_host and (on_host == -x.cpu().numpy()).all()
    for wrong, message in (
        (x, "overlaps"),
        (out[:2], "must be float32"),
        (out.view(8, 4).T, "contig"),
    ):
        with pytest.raises(iv.InputError, match=message):
            kernel(x, out=wrong)


def test_a_call_can_be_captured_in_a_graph_and_allocates_only_what_it_writes():
    torch = pytest.importorskip("torch")
    kernel = cuda_backend.compile(iv.Fusion([X], [iv.sum(X, 0)]))
    x, graph = torch.zeros(1024, 128, device="cuda"), torch.cuda.CUDAGraph()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    kernel(x)
    assert torch.cuda.max_memory_allocated() - before < x.nbytes // 50
    with torch.cuda.graph(graph):
        totals = kernel(x)
    x.fill_(2)
    graph.replay()
    assert totals.eq(2048).all()
