import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from emulated_gpu import emulated_gpu
from host import run_on_host
from planting import line, planted

import cuda_backend
import idxverify as iv
from idxverify.api import variants_of
from idxverify.expr import const, evaluate
from idxverify.ir import Load, Store
from idxverify.ir.nodes import Spacing

X = iv.tensor("x", ["m", "n"], "float32")
DOUBLED = (X * 2).named("doubled")
Y, SUMS = (DOUBLED + 1).named("y"), iv.sum(DOUBLED, axis=0, keepdims=True)
PLAIN = iv.Schedule(iv.Fusion([X], [Y, SUMS])).store(DOUBLED, "global")
DATA = np.arange(35, dtype="float32").reshape(5, 7)
# The arguments, and the strides that they come to for DATA.
LAYOUTS = {
    "columns first": ({"order": [1, 0]}, (1, 5)),
    "padded rows": ({"padding": [0, 3]}, (10, 1)),
    "padded to a multiple": ({"order": [-1, 0], "padding": ["-m % 8", 0]}, (1, 8)),
    "every other place": ({"strides": ["2 * n + 1", 2]}, (15, 2)),
    "constant strides": ({"strides": [1, 16]}, (1, 16)),
}


def laid_out(name):
    arguments, _ = LAYOUTS[name]
    return PLAIN.allocate(DOUBLED, **arguments).allocate(Y, **arguments).split(Y, 1, 4)


def assert_right(results, strides):
    y, sums = results
    assert y.strides == tuple(4 * stride for stride in strides)
    np.testing.assert_array_equal(y, DATA * 2 + 1)
    np.testing.assert_array_equal(sums, (DATA * 2).sum(0, keepdims=True))


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_intermediate_and_an_output_are_stored_as_asked(name):
    schedule, strides = laid_out(name), LAYOUTS[name][1]

    assert_right(iv.simulate(schedule, DATA), strides)
    assert_right(run_on_host(schedule, DATA), strides)
    with emulated_gpu():
        kernel = cuda_backend.compile(schedule, "sm_90")
        assert_right(kernel(DATA, out=kernel(DATA + 1)), strides)
    offset = schedule.domain(Y).allocation.offset(2, 3)
    assert evaluate(offset, {"m": 5, "n": 7}) == 2 * strides[0] + 3 * strides[1]


def vectorized_rows():
    s = iv.Schedule(iv.Fusion([X], [Y])).allocate(Y, padding=[0, "-n % 4 + 4"]).split(Y, 1, 4)
    return s.parallelize(Y, 0, "blockIdx.x").parallelize(Y, 2, "vectorize")


def assert_the_gaps_stay(device):
    torch = pytest.importorskip("torch")
    kernel, x = cuda_backend.compile(vectorized_rows(), "sm_90"), torch.tensor(DATA, device=device)
    whole = torch.full((5, 12), -1.0, device=device)

    kernel(x, out=whole[:, :7])

    assert torch.equal(whole[:, :7], x * 2 + 1) and (whole[:, 7:] == -1).all()
    assert kernel(x).stride() == (12, 1) and torch.equal(kernel(x), x * 2 + 1)
    with pytest.raises(iv.InputError, match=r"allocated strides \(12, 1\)"):
        kernel(x, out=torch.empty_like(x))


def test_a_padded_output_goes_into_a_slice_of_the_callers_array():
    with emulated_gpu():
        assert_the_gaps_stay("cpu")


@pytest.mark.gpu
def test_on_a_gpu_allocations_give_what_numpy_gives():
    assert_the_gaps_stay("cuda")
    for name, (_, strides) in LAYOUTS.items():
        assert_right(cuda_backend.compile(laid_out(name))(DATA), strides)
    data = np.arange(70 * 45, dtype="float32").reshape(70, 45)
    np.testing.assert_array_equal(cuda_backend.compile(transpose(padding=PADDED))(data), data.T)


@pytest.mark.gpu
def test_on_a_gpu_cupy_gets_a_view_with_the_strides():
    cupy = pytest.importorskip("cupy")

    y = cuda_backend.compile(vectorized_rows())(cupy.asarray(DATA))

    assert y.strides == (48, 4) and (y.get() == DATA * 2 + 1).all()


def test_strides_that_depend_on_the_sizes_are_checked_at_the_call():
    schedule = PLAIN.allocate(Y, strides=["ld", 1])

    assert_right(iv.simulate(schedule, DATA, sizes={"ld": 9}), (9, 1))
    with pytest.raises(iv.InputError, match=r"must keep the elements of y.* apart"):
        iv.simulate(schedule, DATA, sizes={"ld": 6})


def test_an_order_takes_the_names_of_axes():
    schedule = PLAIN.name_loops(Y, ["row", "column"]).split(Y, "row", 2)

    assert_right(iv.simulate(schedule.allocate(Y, ["column", "row"]), DATA), (1, 5))


def test_a_stride_cannot_have_a_loops_name():
    with pytest.raises(iv.InputError, match="ld names an axis"):
        PLAIN.name_loops(Y, ["ld", None]).allocate(Y, strides=["ld", 1])
    with pytest.raises(iv.InputError, match="ld names an axis"):
        PLAIN.allocate(Y, strides=["ld", 1]).name_loops(Y, ["ld", None])


def test_a_total_that_is_joined_across_blocks_keeps_its_strides():
    s = iv.Schedule(iv.Fusion([X], [total := iv.sum(X, axis=0)])).allocate(total, strides=[3])

    result = iv.simulate(s.parallelize(total, 0, "blockIdx.x"), DATA)

    assert result.strides == (12,) and (result == DATA.sum(0)).all()


def test_strides_are_accepted_only_if_no_two_elements_meet():
    rng, accepted = random.Random(0), 0
    for _ in range(150):
        shape, strides = (
            [rng.randint(low, 4 + high) for _ in "abc"] for low, high in ((1, 0), (0, 9))
        )
        x = iv.tensor("x", shape, "int32")
        try:
            schedule = iv.Schedule(iv.Fusion([x], [y := -x])).allocate(y, strides=strides)
        except iv.ScheduleError:
            continue
        data, accepted = np.arange(np.prod(shape), dtype="int32").reshape(shape), accepted + 1
        places = {np.dot(at, strides) for at in itertools.product(*map(range, shape))}
        assert len(places) == data.size
        np.testing.assert_array_equal(iv.simulate(schedule, data), -data)
    assert accepted > 20


def with_strides(program, strides):
    """Its output and the stores to it take these strides, which nothing has checked."""
    old, spacing = program.outputs[0], Spacing(tuple(map(const, strides)), (0, 1))
    new, hint = replace(old, spacing=spacing), program.hints.stores[old]
    program = planted(
        program, Store, lambda store: Store(new, (new.position(hint.element),), store.value)
    )
    program.hints.stores[new] = program.hints.stores.pop(old)
    return replace(program, parameters=(*program.inputs, new), outputs=(new,))


def test_planted_strides_that_overlap_are_refuted():
    program = variants_of(iv.Schedule(iv.Fusion([X], [Y]), "n <= 8")).first.program

    assert line(with_strides(program, (8, 1)), "exactly once").status == "proved"
    assert line(with_strides(program, (7, 1)), "exactly once").status == "refuted"


def test_a_planted_read_of_a_gap_is_not_proved():
    def one_further(load):
        is_wrong = load.buffer.name == "doubled"
        return replace(load, index=(iv.minimum(load.index[0], 1),)) if is_wrong else load

    program = variants_of(laid_out("every other place")).first.program

    assert line(planted(program, Load, one_further), "as the fusion defines").status != "proved"


PADDED = [0, 0, 0, 1]


def transpose(*, merged=False, **allocation):
    y = iv.permute_dims(X)
    s = iv.Schedule(iv.Fusion([X], [y])).split(y, 1, 32).split(y, 0, 32).reorder(y, [0, 2, 1, 3])
    s = s.store(X, "shared").propagate(y).reorder(X, [0, 1, 3, 2]).allocate(X, **allocation)
    for t in (X, y):
        s = s.merge(t, 2, 3).split(t, 2, 256) if merged else s
        s = s.parallelize(t, 0, "blockIdx.x").parallelize(t, 1, "blockIdx.y")
        s = s.parallelize(t, 3, "threadIdx.x")
    return s.inline(X, 2)


@pytest.mark.parametrize("merged", [False, True])
@pytest.mark.parametrize(
    ("allocation", "ways"),
    [({}, (32, 1)), ({"padding": PADDED}, (1, 1)), ({"order": [0, 1, 3, 2]}, (1, 32))],
)
def test_a_tile_on_chip_follows_its_allocation(allocation, ways, merged):
    schedule, data = transpose(merged=merged, **allocation), np.float32(np.arange(1400))

    conflicts = iv.bank_conflicts(schedule)[X]

    assert (conflicts.read.ways, conflicts.write.ways) == ways
    np.testing.assert_array_equal(
        iv.simulate(schedule, data.reshape(40, 35)), data.reshape(40, 35).T
    )


ON_CHIP = iv.Schedule(iv.Fusion([X], [Y])).split(X, 1, 4).store(X, "shared")
MISTAKES = {
    "whatever strides it comes with": lambda: PLAIN.allocate(X, [1, 0]),
    "has no memory yet": lambda: ON_CHIP.allocate(DOUBLED, [1, 0]),
    "names each of the axes": lambda: PLAIN.allocate(Y, [0, 0]),
    "a number for each": lambda: PLAIN.allocate(Y, padding=3),
    "cannot be negative": lambda: PLAIN.allocate(Y, padding=[0, -1]),
    "takes positions or the names": lambda: PLAIN.allocate(Y, ["row", "column"]),
    "not both": lambda: PLAIN.allocate(Y, padding=[0, 1], strides=["n", 1]),
    "must keep the elements": lambda: PLAIN.allocate(Y, strides=["n", 0]),
    "takes an order and padding": lambda: ON_CHIP.allocate(X, strides=[8, 4, 1]),
    "padding is constant": lambda: ON_CHIP.allocate(X, padding=[0, 0, "n"]),
    "Pick one": lambda: ON_CHIP.allocate(X).swizzle(X, "zshape", 1, 2),
    "another kind of memory": lambda: PLAIN.allocate(DOUBLED).store(DOUBLED, "shared"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(iv.ScheduleError, match=message):
        MISTAKES[message]()
