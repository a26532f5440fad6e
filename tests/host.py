"""Runs a kernel's CUDA text on the CPU, through the C++ compiler."""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from cuda_backend.emit import emit
from idxverify.api import variants_of
from idxverify.ir.calls import viewed, written_shapes
from idxverify.simulator.running import layout_of

SHIM = Path(__file__).with_name("host.hpp").read_text()
# Overflow and misaligned vectors stop the process, where the plain code might get by.
FLAGS = "-std=c++17 -O0 -shared -fPIC -w -fno-strict-aliasing -ffp-contract=off"
TRAPS = "-fsanitize=signed-integer-overflow,alignment,shift -fsanitize-undefined-trap-on-error"


@functools.cache
def library_for(text):
    entries = re.findall(r"__global__ void __launch_bounds__\(.*?\) (\w+)\(", text)
    calls = "".join(
        f'extern "C" void run_{name}(void** a, long long* n) {{ run({name}, a, n); }}\n'
        for name in entries
    )
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
        waits = "__syncthreads" in text
        source.write_text(f"#define WAITS {int(waits)}\n{SHIM}{text}{calls}")
        compiler = os.environ.get("CXX", "c++")
        subprocess.run(
            [compiler, *FLAGS.split(), *TRAPS.split(), source, "-o", library], check=True
        )
        return ctypes.CDLL(str(library))


def run_program(program, arrays, sizes, edit=lambda text: text):
    source, layouts = emit(program), [layout_of(array) for array in arrays]
    library = library_for(edit(source.text))
    shapes = written_shapes(program, sizes)
    outputs = [viewed(np.zeros(x.shape, b.dtype), x.view) for b, x in shapes.items()]
    index_errors = ctypes.c_int(0)
    for entry in source.entries:
        values = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, *outputs)]
        scalars = entry.scalars(layouts, sizes, ctypes.addressof(index_errors))
        values += [np.ctypeslib.as_ctypes_type(kind)(value) for kind, value in scalars]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        getattr(library, f"run_{entry.name}")(
            addresses, (ctypes.c_longlong * 6)(*entry.dimensions(sizes))
        )
    if index_errors.value:
        raise IndexError("The kernel met an index out of range.")
    return outputs[0] if len(program.outputs) == 1 else tuple(outputs[: len(program.outputs)])


def run_on_host(target, *arrays, sizes=None):
    variant, solved = variants_of(target).choose([layout_of(a) for a in arrays], sizes or {})
    return run_program(variant.program, arrays, solved)
