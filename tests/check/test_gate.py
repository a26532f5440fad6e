"""Wrong programs whose hints, requirements or timing might get them past the gate."""

from dataclasses import replace

import numpy as np
import pytest
from planting import planted
from schedules import row_sums, tile_transpose

import idxverify as iv
from cuda_backend import nvrtc
from cuda_backend.builds import Builds
from idxverify.api import variants_of
from idxverify.check import right_element
from idxverify.check.checker import Checker
from idxverify.check.context import Context
from idxverify.check.gate import Candidate, admit
from idxverify.expr import ONE, ZERO, const, fold, var
from idxverify.ir import Allocate, Buffer, Combine, Compute, For, Launch, Load, Requirement, Store
from idxverify.ir.hints import Hints, ReadHint, StoreHint
from idxverify.lower import Variants, Way
from idxverify.sharing import sharing
from idxverify.simulator.running import layout_of

V, W = (iv.tensor(name, ["n"], "float32") for name in "vw")
NEGATED = variants_of(iv.Schedule(iv.Fusion([V, W], [-V]))).first.program
VECTORS = [np.ones(8, "f4")] * 2
[SOURCE, OTHER], [TARGET] = NEGATED.inputs, NEGATED.outputs


def is_admitted(candidate, arrays=VECTORS):
    try:
        admit(candidate.program.signature, lambda _: [candidate], list(map(layout_of, arrays)), {})
    except iv.ScheduleError:
        return False
    return True


def candidate_of(program):
    return Candidate(program, Checker(program))


def with_body(body, **changes):
    return replace(NEGATED, launches=(Launch("kernel0", body),), **changes)


def first_element_everywhere():
    """The hint's element names a loop that runs once, and the reader has one of that name."""
    point, line = iv.Domain([]), iv.Domain(["n"])
    at, [tensor] = line.loop[0].index, NEGATED.specification
    register = Buffer("R", TARGET.dtype, (ONE,), memory="registers")
    write = Store(register, (ZERO,), Compute("negative", (Load(SOURCE, (at,)),), TARGET.dtype))
    read = Load(register, (ZERO,))
    stores = {
        register: StoreHint(point, (at,), tensor, point),
        TARGET: StoreHint(line, (at,), tensor),
    }
    loops = For(at.name, ONE, (write,)), For(at.name, var("n"), (Store(TARGET, (at,), read),))
    return with_body((Allocate(register), *loops), hints=Hints(stores, {read: ReadHint((at,), {})}))


def output_in_registers():
    target, hint = replace(TARGET, memory="registers"), NEGATED.hints.stores[TARGET]
    program = planted(NEGATED, Load, lambda x: replace(x, index=(ZERO,)))
    program = planted(program, Store, lambda x: replace(x, buffer=target))
    hints = Hints({target: replace(hint, element=(ZERO,))})
    return replace(program, parameters=(SOURCE, OTHER, target), outputs=(target,), hints=hints)


def requiring_no_iteration():
    never = Requirement(var(NEGATED.body[0].name) < 0, "")
    past_the_end = planted(NEGATED, Load, lambda x: replace(x, index=(x.index[0] + 1,)))
    return replace(past_the_end, requirements=(*NEGATED.requirements, never))


WRONG = {
    "an element that names another loop": first_element_everywhere,
    "an output in registers": output_in_registers,
    "a requirement on a loop": requiring_no_iteration,
    "a join of an output": lambda: with_body((*NEGATED.body, Combine(TARGET, "add", ()))),
    "a masked load of the other input": lambda: planted(
        NEGATED, Load, lambda x: replace(x, buffer=OTHER, guard=x.index[0] < var("n"))
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_program_is_not_admitted(name):
    program = WRONG[name]()

    assert is_admitted(candidate_of(NEGATED))
    assert not is_admitted(candidate_of(program))


@pytest.mark.parametrize("schedule", [row_sums(64), tile_transpose()[0]])
def test_a_block_with_too_few_threads_is_not_admitted(schedule):
    def halved(loop):
        return (
            replace(loop, extent=fold(loop.extent // 2)) if loop.binding == "threadIdx.x" else loop
        )

    right, arrays = variants_of(schedule).first.program, [np.ones((32, 32), "f4")]

    assert is_admitted(candidate_of(right), arrays)
    assert not is_admitted(candidate_of(planted(right, For, halved)), arrays)


def test_a_hint_cannot_pass_a_reduced_loop_off_as_a_kept_one():
    def halved(loop):
        return replace(loop, extent=const(32)) if loop.binding == "threadIdx.x" else loop

    program = planted(variants_of(row_sums(64)).first.program, For, halved)
    for buffer, hint in list(program.hints.stores.items()):
        program.hints.stores[buffer] = replace(hint, domain=hint.whole)

    assert "one loop twice" in str(iv.check_program(program))


def test_a_proof_that_is_interrupted_starts_again(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    wrong = candidate_of(planted(NEGATED, Compute, lambda x: replace(x, function="absolute")))
    right = candidate_of(NEGATED)
    with monkeypatch.context() as patch:
        patch.setattr(right_element, "_equal", interrupt)
        for candidate in (wrong, right):
            with pytest.raises(KeyboardInterrupt):
                is_admitted(candidate)

    assert is_admitted(right) and not is_admitted(wrong)


def test_what_is_shared_under_some_conditions_is_not_known_under_others():
    n, k = iv.symbols("n k")

    with sharing():
        root = Context.of([n >= 1])
        inner, again, wider = root.given(k < n), root.given(k < n), root.given(k <= n)

        assert inner.scope is again.scope
        assert inner.decide(k < n).status == "proved"
        assert {x.decide(k < n).status for x in (root, wider)} == {"refuted"}
    assert root.given(k < n).scope is not inner.scope


def test_a_kernel_is_compiled_while_it_is_proved_but_is_not_chosen_unproved(monkeypatch):
    started = []
    monkeypatch.setattr(nvrtc.Compiler, "start", lambda _, source: started.append(source))
    wrong = planted(NEGATED, Compute, lambda x: replace(x, function="absolute"))
    builds = Builds(Variants(NEGATED.signature, [Way(lambda: wrong)]), "sm_90")

    with pytest.raises(iv.ScheduleError, match="will not run"):
        builds.choose(list(map(layout_of, VECTORS)), {}, {})
    assert ["fabs" in source for source in started] == [True]


def test_a_head_start_that_fails_costs_nothing_else(monkeypatch):
    def shutting_down(*_):
        raise RuntimeError("cannot schedule new futures after interpreter shutdown")

    monkeypatch.setattr(nvrtc.Compiler, "start", shutting_down)
    builds = Builds(Variants(NEGATED.signature, [Way(lambda: NEGATED)]), "sm_90")

    assert builds.choose(list(map(layout_of, VECTORS)), {}, {})[0].cubin.startswith(b"\x7fELF")
