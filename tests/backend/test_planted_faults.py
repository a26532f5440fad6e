"""Faults planted in the emitter, which no proof covers. A run on the host must show each one."""

import faulthandler
import functools
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import host
import numpy as np
import pytest
from extremes import EXTREMES, visits_of_identical_blocks
from row_layers import ROW_LAYERS, arrays_at
from schedules import CASES, assert_close
from ties import cast, near_ties, rounded
from workloads import WORKLOADS, assert_same, every_operation, random_array

import cuda_backend
import idxverify as iv
from cuda_backend import prelude
from idxverify.api import variants_of
from idxverify.simulator.running import layout_of

BACKEND = Path(cuda_backend.__file__).parent
HANG_SECONDS = 1  # of the child's own processor time: the compiler and other load do not count
WRONG_RESULT = 3  # an exit code. Any other exception, as from the compiler, gives 1.
CAUGHT = {WRONG_RESULT, -signal.SIGPROF} | {
    -crash
    for crash in (
        signal.SIGILL,
        signal.SIGTRAP,
        signal.SIGSEGV,
        signal.SIGBUS,
        signal.SIGFPE,
        signal.SIGABRT,
    )
}

# A piece of the file, what takes that piece's place, and the workload that shows it.
IN_EMIT = {
    "a loop runs once too often": (
        "{name} < {extent};",
        "{name} <= {extent};",
        "sums row after row",
    ),
    "a loop stops one short": ("{name} < {extent};", "{name} + 1 < {extent};", "tiles in a loop"),
    "a loop starts at 1": ("Index {name} = 0;", "Index {name} = 1;", "tiles in a loop"),
    "a branch is always taken": (
        'f"if ({self._index(statement.condition)})"',
        '"if (true)"',
        "sum over 7 threads",
    ),
    "an else is left out": ("if statement.otherwise:", "if False:", "split then pad"),
    "an else runs after its if as well": ('text.block("else")', 'text.block("")', "split then pad"),
    "a scalar load loses its guard": (
        "with self.guarded(load):",
        "if True:",
        "split then pad",
    ),
    "a scalar load gives 1 where its guard fails": (
        "{c_type} {name} = 0;",
        "{c_type} {name} = 1;",
        "split then pad",
    ),
    "a gathered lane loses its guard": (
        "in gathered:\n                    with printer.guarded(load):",
        "in gathered:\n                    if True:",
        "split then pad",
    ),
    "a wide load loses its guard": (
        'if load.guard is TRUE:\n            text.line(f"const {vector}',
        'if True:\n            text.line(f"const {vector}',
        "pad inner rows",
    ),
    "a vector's address is that of its second lane": (
        "{self._lanes.name: ZERO}",
        "{self._lanes.name: ZERO + 1}",
        "split then pad",
    ),
    "a vector's address counts in vectors": (
        "({const}{self._type(access)}*)&{self._printer.element(self._first_lane(access))}",
        "&(({const}{self._type(access)}*){self._printer.pointer(access.buffer)})"
        "[{self._first_slot(access)}]",
        "mask",
    ),
    "every lane computes from the first": (
        'f"{name}.lane[{self._lane}]"',
        'f"{name}.lane[0]"',
        "pad all round",
    ),
    "every lane is gathered into the first": (
        "{loads[load]}.lane[{self._lane}]",
        "{loads[load]}.lane[0]",
        "split then pad",
    ),
    "lanes are stored in reverse": (
        "{result}.lane[{self._lane}]",
        "{result}.lane[{self._lanes.extent} - 1 - {self._lane}]",
        "pad all round",
    ),
    "strides are passed in reverse": (
        "in layout.strides]",
        "in layout.strides[::-1]]",
        "transposed view",
    ),
    "a stride multiplies only an index's last term": (
        'f"({at})" for',
        'f"{at}" for',
        "transposed view",
    ),
    "a stride has 32 bits": (
        'f"long long {self._printer.stride',
        'f"int {self._printer.stride',
        "elements far apart",
    ),
    "a contiguous input is asked for strides": (
        "for buffer, layout in inputs if buffer.strided",
        "for buffer, layout in inputs",
        "split then pad",
    ),
    "64-bit indices get the constants of 32": (
        'int(index.removeprefix("int"))',
        "32",
        "dividends beyond 32 bits",
    ),
    "a 64-bit index is an int": (
        '("long long", "unsigned long long")',
        '("int", "unsigned")',
        "dividends beyond 32 bits",
    ),
    "the unsigned index is signed": ('("int", "unsigned")', '("int", "int")', "split then pad"),
    "a barrier is left out": ('text.line("__syncthreads();")', "pass", "tiles in a loop"),
    "a shared buffer is private": ("alignas(16) __shared__ ", "alignas(16) ", "tiles in a loop"),
    "an accumulator starts at 0 whatever its fill": (
        "scalars.literal(fill.value, fill.dtype)",
        '"0"',
        "max of negatives",
    ),
    "a fill of 0 is left out": (
        "if fill is not None:",
        "if fill is not None and fill.value:",
        "sums row after row",
    ),
    "a fill goes to copies of the slots": ("auto& slot", "auto slot", "max of negatives"),
    "an accumulator is overwritten": ("if store.accumulate:", "if False:", "sum over 7 threads"),
    "a maximum accumulates by adding": (
        "scalars.operation(store.accumulate,",
        'scalars.operation("add",',
        "max of negatives",
    ),
    "lanes overwrite their accumulator": (
        "printer.store(store)",
        'text.line(f"{printer.element(store)} = {printer.value(store.value)};")',
        "sums row after row",
    ),
    "threads join a maximum by adding": (
        "combine.function.capitalize()",
        '"Add"',
        "max of negatives",
    ),
    "a join takes the block's extents in reverse": (
        "in self._block)",
        "in self._block[::-1])",
        "sum over 7 threads",
    ),
    "an atomic adds to the first element": (
        "atomicAdd(&{place},",
        "atomicAdd({self.pointer(store.buffer)},",
        "identical blocks",
    ),
    "an atomic is a plain store": (
        "atomicAdd(&{place}, {value});",
        "{place} = {value};",
        "identical blocks",
    ),
    "operands are reversed": (
        "for operand in value.operands]",
        "for operand in value.operands[::-1]]",
        "pad all round",
    ),
    "an operation takes its result's type for its operands'": (
        "value.operands[-1].dtype",
        "value.dtype",
        "rotate halves",
    ),
    "grid and block change places": (
        "(*BLOCK_AXES, *THREAD_AXES)",
        "(*THREAD_AXES, *BLOCK_AXES)",
        "split then pad",
    ),
    "the grid's axes are reversed": ("(*BLOCK_AXES, ", "(*BLOCK_AXES[::-1], ", "rotate halves"),
    "sizes are passed in reverse": (
        "in self.used_sizes]",
        "in self.used_sizes[::-1]]",
        "pad all round",
    ),
    "scratch comes before the outputs": (
        "*program.outputs, *program.scratch",
        "*program.scratch, *program.outputs",
        "mean across blocks",
    ),
    "a shift comes before its multiplier": (
        'f"UIndex multiplier{number}", f"int shift{number}"',
        'f"int shift{number}", f"UIndex multiplier{number}"',
        "pad all round",
    ),
    "a slice's rows are taken to be contiguous in full": (
        "len(index) - 1 if buffer.pitched",
        "0 if buffer.pitched",
        "a slice",
    ),
}
IN_INDICES = {
    "the multiplier is rounded down": (
        "-(-(1 << bits - 1 + shift) // divisor)",
        "(1 << bits - 1 + shift) // divisor",
        "rotate halves",
    ),
    "the shift is rounded down": (
        "(divisor - 1).bit_length()",
        "divisor.bit_length() - 1",
        "dividends that just fit 32 bits",
    ),
    "all divisors share one multiplier": (
        "setdefault(divisor, len(self.divisors))",
        "setdefault(divisor, 0)",
        "pad all round",
    ),
    "a remainder adds the multiple": ('f"{top} - {self', 'f"{top} + {self', "pad all round"),
    "a remainder needs no brackets": ("BINDING[Op.SUB]", "ATOM", "rotate halves"),
    "a divisor needs no brackets": (
        'text if binding == ATOM else f"({text})"',
        "text",
        "split then pad",
    ),
    "an index's quotient truncates": ('Op.DIV: "floor_div<Index>",', "", "negative sizes"),
    "an index's remainder truncates": ('Op.MOD: "floor_mod<Index>",', "", "roll"),
    "a minimum of indices is a maximum": ('"index_min"', '"index_max"', "negative sizes"),
    "a range test is signed": (
        "(UIndex)({args[0][0]}) < (UIndex)index_max",
        "({args[0][0]}) < index_max",
        "split then pad",
    ),
    "a range test includes its end": (
        ") < (UIndex)index_max",
        ") <= (UIndex)index_max",
        "split then pad",
    ),
    "a range test trusts its end to be positive": (
        "index_max({args[1][0]}, 0)",
        "({args[1][0]})",
        "negative sizes",
    ),
    "a constant in 64-bit code is an int": ('"LL" if', '"" if', "product of constants"),
}
IN_SCALARS = {
    "a float literal keeps six digits": ("{float(value)!r}", "{float(value):#g}", "long literals"),
    "a two-byte literal is its value, not its bits": (
        "{bits:#06x} /* {value} */",
        "{float(value)}",
        "pad all round",
    ),
    "a long literal loses its upper half": (
        "{bits:#x}ULL",
        "{bits & 0xFFFFFFFF:#x}ULL",
        "long literals",
    ),
    "a two-byte float is not widened": ('f"from_{dtype.name}({text})"', "text", "rotate halves"),
    "where's branches change places": ('"{} ? {} : {}"', '"{0} ? {2} : {1}"', "pad all round"),
    "floats subtract in reverse": ('"{0} - {1}"', '"{1} - {0}"', "every operation, float32"),
    "a maximum is a minimum": ('"maximum({0}', '"minimum({0}', "every operation, float32"),
    "less_equal is strict": ("{0} <= {1}", "{0} < {1}", "every operation, float32"),
    "integers add with a sign": ("({unsigned}){0} + {1}", "{0} + {1}", "every operation, int64"),
}
IN_PRELUDE = {
    "multiply-high takes x, not twice x": ("(UIndex)x << 1", "(UIndex)x", "pad all round"),
    "64-bit indices use the 32-bit multiply-high": (
        "__umul64hi(",
        "__umulhi(",
        "dividends beyond 32 bits",
    ),
    "a failed wide load reads a 1": ("zero_bytes[512]", "zero_bytes[512] = {1}", "pad inner rows"),
    "floor_div steps down from an exact quotient": (
        "a / b - (a % b != 0 && ",
        "a / b - (",
        "every operation, int64",
    ),
    "floor_mod takes its divisor to be positive": (
        "(a < 0) != (b < 0) ? b : 0",
        "a < 0 ? b : 0",
        "every operation, int64",
    ),
    "ceil_div steps up whatever the signs": (" && (a < 0) == (b < 0)", "", "negative sizes"),
    "maximum drops a NaN": ("a > b || a != a", "a > b", "max with NaNs"),
    "shuffles stop a step early": (
        "Width / 2; step > 0;",
        "Width / 2; step > 1;",
        "sum over 16 threads",
    ),
    "shuffles never stop": ("Width / 2; step > 0;", "Width / 2; step >= 0;", "sum over 7 threads"),
    "shuffles start a step too far": ("step = Width / 2", "step = Width", "sum over 7 threads"),
    "shuffles are taken to join rows too": (" && !Y && !Z", " && !Z", "mean across blocks"),
    "rows share their parts": (
        "(threadIdx.z * ny + threadIdx.y) * columns + column]",
        "threadIdx.z * ny * columns + column]",
        "sum over 7 threads",
    ),
    "parts are read before all are written": (
        "= value;\n  __syncthreads();",
        "= value;",
        "sum over 7 threads",
    ),
    "parts are reused before all are read": (
        "  __syncthreads();\n  return value;",
        "  return value;",
        "rows less their sums",
    ),
    "a thread's own part counts twice": ("x + y + z == 0 ? part : ", "", "sum over 7 threads"),
    "a join along z stops short": ("(Z ? nz : 1)", "(Z ? nz - 1 : 1)", "mean across blocks"),
    "packed elements are read a byte along": (
        ">> at % each * bits",
        ">> at % each * 8",
        "a softmax in teams",
    ),
    "packed words all go to the first vector": (
        "words[first / each + k] = all",
        "words[k] = all",
        "a softmax in teams",
    ),
    "lanes with no part add one": (
        "if (Kind == Add && lane >= count) value = 0;",
        "",
        "a softmax in teams",
    ),
    "only the first warp's part counts": (
        "(Y ? ny : 1) * columns",
        "columns",
        "a softmax in teams",
    ),
    "rows that shuffles have joined count again": ("y += rows", "++y", "column totals"),
    "a float's rank ignores its sign": (" ^ (bits >> 31 & 0x7fffffff)", "", "largest of negatives"),
    "bfloat16 rounds ties up": ("0x7fff + (bits >> 16 & 1)", "0x8000", "near ties, bfloat16"),
    "bfloat16 rounds twice": ("odd_float(number)", "(float)number", "near ties, bfloat16"),
    "float16 rounds twice": ("(_Float16)x", "(_Float16)(float)x", "near ties, float16"),
}
FILES = {
    ("emit.py", "values.py", "vectors.py"): IN_EMIT,
    ("indices.py",): IN_INDICES,
    ("scalars.py",): IN_SCALARS,
    ("prelude.cuh",): IN_PRELUDE,
}


class Fault(NamedTuple):
    files: tuple[str, ...]  # one of which holds `old`
    old: str
    new: str
    workload: str


FAULTS = {name: Fault(files, *rest) for files in FILES for name, rest in FILES[files].items()}


class Run(NamedTuple):
    """A call that is lowered already, and has yet to be emitted."""

    program: object
    arrays: list
    sizes: dict
    expected: object
    compare: Callable = assert_same
    edit: Callable = lambda text: text


def chosen(target, arrays, expected, compare=assert_same):
    variant, sizes = variants_of(target).choose([layout_of(array) for array in arrays], {})
    return Run(variant.program, arrays, sizes, expected, compare)


def of_a_transposed_view():
    x, view = iv.tensor("x", ["m", "n"], "float32"), random_array([9, 12], "float32").T
    return chosen(iv.Fusion([x], [-x]), [view], -view)


def of_identical_blocks():
    domain, edit, counts = visits_of_identical_blocks()
    return Run(variants_of(domain).first.program, [], {}, counts, edit=edit)


def of_every_operation(dtype):
    def compare(outputs, wanted):
        for got, (want, tolerance) in zip(outputs, wanted, strict=True):
            assert_same(got, want, tolerance)

    return chosen(*every_operation(dtype), compare)


def of_near_ties(dtype):
    numbers = near_ties("float64", dtype)
    expected = np.array([rounded(number, dtype) for number in numbers], dtype)
    return chosen(cast("float64", dtype), [np.array(numbers)], expected)


def of_a_softmax(length, padding=0):
    def compare(got, want):
        assert_same(got, want, 2e-2)

    layer = ROW_LAYERS["softmax"]
    arrays = arrays_at(layer, 3, length, padding)
    return chosen(layer.fusion(), arrays, layer.function(np, *arrays), compare)


def of_column_totals():
    array = random_array([40, 7], "int32")
    x = iv.tensor("x", ["m", "n"], "int32")
    y = iv.sum(x, 0)
    schedule = iv.Schedule(iv.Fusion([x], [y])).split(y, 1, 8).split(y, 0, 8)
    schedule = schedule.parallelize(y, 1, "threadIdx.y").parallelize(y, 3, "threadIdx.x")
    return chosen(schedule, [array], array.sum(0))


def of_the_largest_of_negatives():
    x, array = iv.tensor("x", ["m", 3], "float32"), -abs(random_array([9, 3], "float32"))
    return chosen(iv.Fusion([x], [iv.argmax(x, 1)]), [array], array.argmax(1))


OTHER_RUNS = {
    "column totals": of_column_totals,
    "largest of negatives": of_the_largest_of_negatives,
    "a softmax in teams": lambda: of_a_softmax(2056),
    "a slice": lambda: of_a_softmax(24, padding=8),
    "transposed view": of_a_transposed_view,
    "identical blocks": of_identical_blocks,
    "every operation, float32": lambda: of_every_operation("float32"),
    "every operation, int64": lambda: of_every_operation("int64"),
    "near ties, bfloat16": lambda: of_near_ties("bfloat16"),
    "near ties, float16": lambda: of_near_ties("float16"),
}


@functools.cache
def runs_of(name):
    if name in WORKLOADS:
        workload = WORKLOADS[name]
        fusion, inputs = workload.fusion(), map(workload.arrays, range(5))
        return [chosen(fusion, arrays, workload.function(np, *arrays)) for arrays in inputs]
    if name in CASES:
        return [chosen(*CASES[name], assert_close)]
    return [chosen(*EXTREMES[name]()) if name in EXTREMES else OTHER_RUNS[name]()]


def plant(fault):
    """For good, so only in a child. Each module runs again after those that it imports from."""
    for name in ("scalars", "indices", "values", "vectors", "emit"):
        module, source = sys.modules[f"cuda_backend.{name}"], (BACKEND / f"{name}.py").read_text()
        if f"{name}.py" in fault.files:
            source = source.replace(fault.old, fault.new)
        exec(source, vars(module))
    host.emit = module.emit
    if "prelude.cuh" in fault.files:
        paragraphs = prelude._paragraphs()
        for name, definition in paragraphs.items():
            paragraphs[name] = definition.replace(fault.old, fault.new)


def check(runs, fault):
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if fault is not None:
        plant(fault)
    for run in runs:
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        got = host.run_program(run.program, run.arrays, run.sizes, run.edit)
        try:
            run.compare(got, run.expected)
        except AssertionError:
            sys.exit(WRONG_RESULT)


def exit_code(workload, fault=None):
    """Of a forked child that runs the workload. A signal gives minus its number."""
    child = multiprocessing.get_context("fork").Process(
        target=check, args=(runs_of(workload), fault)
    )
    child.start()
    child.join(timeout=300)
    child.kill()  # one that is blocked uses no processor time, and has caught nothing
    child.join()
    return child.exitcode


@pytest.fixture(autouse=True, scope="module")
def precompiled_math_header(tmp_path_factory):
    """Reading <math.h> is most of a build. GCC takes this instead, and others ignore it."""
    folder = tmp_path_factory.mktemp("headers")
    (source := folder / "source.hpp").write_text("#include <math.h>\n")
    flags = f"{host.FLAGS} {host.TRAPS}".split()
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, *flags, "-c", source, "-o", folder / "math.h.gch"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.mark.parametrize("workload", sorted({fault.workload for fault in FAULTS.values()}))
def test_a_workload_passes_with_no_fault_planted(workload):
    assert exit_code(workload) == 0


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_planted_in_the_emitter_is_caught(name):
    fault = FAULTS[name]
    source = "".join((BACKEND / file).read_text() for file in fault.files)
    assert source.count(fault.old) == 1, "the source has changed: plant this fault anew"

    assert exit_code(fault.workload, fault) in CAUGHT


@pytest.mark.parametrize(("new", "code"), [("__syncthreads( );", 0), ("__syncthreads(;", 1)])
def test_a_harmless_edit_and_text_that_does_not_compile_are_not_caught(new, code):
    edit = Fault(("emit.py",), "__syncthreads();", new, "tiles in a loop")

    assert exit_code(edit.workload, edit) == code and code not in CAUGHT
