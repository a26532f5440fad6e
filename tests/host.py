"""Runs a kernel's CUDA text on the CPU, one thread after another, through the C++ compiler."""

import ctypes
import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from cuda_backend.emit import emit
from idxverify.api import variants_of
from idxverify.ir.calls import output_shapes
from idxverify.ir.simulate import layout_of

SHIM = """
#include <math.h>
#include <string.h>
#include <utility>
#define __global__
#define __device__
#define __launch_bounds__(n)
extern "C" { struct { unsigned x, y, z; } blockIdx, threadIdx; }
static unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
static unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
static void atomicAdd(int* at, int value) { *at += value; }
template <typename... T, unsigned long... K>
static void run(void (*kernel)(T...), void** args, const long long* n, std::index_sequence<K...>) {
  for (blockIdx.x = 0; blockIdx.x < n[0]; ++blockIdx.x)
  for (blockIdx.y = 0; blockIdx.y < n[1]; ++blockIdx.y)
  for (blockIdx.z = 0; blockIdx.z < n[2]; ++blockIdx.z)
  for (threadIdx.x = 0; threadIdx.x < n[3]; ++threadIdx.x)
  for (threadIdx.y = 0; threadIdx.y < n[4]; ++threadIdx.y)
  for (threadIdx.z = 0; threadIdx.z < n[5]; ++threadIdx.z) kernel(*(T*)args[K]...);
}
template <typename... T> static void run(void (*kernel)(T...), void** args, const long long* n) {
  run(kernel, args, n, std::index_sequence_for<T...>());
}
"""
# Overflow and misaligned vectors stop the process, where the plain code might get by.
FLAGS = "-std=c++17 -O0 -shared -fPIC -w -fno-strict-aliasing -ffp-contract=off"
TRAPS = "-fsanitize=signed-integer-overflow,alignment,shift -fsanitize-undefined-trap-on-error"


@functools.cache
def _library(text, entries):
    calls = "".join(
        f'extern "C" void run_{name}(void** a, long long* n) {{ run({name}, a, n); }}\n'
        for name in entries
    )
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(folder, "kernel.cpp"), Path(folder, "kernel.so")
        source.write_text(SHIM + text + calls)
        compiler = os.environ.get("CXX", "c++")
        subprocess.run(
            [compiler, *FLAGS.split(), *TRAPS.split(), source, "-o", library], check=True
        )
        return ctypes.CDLL(str(library))


def run_program(program, arrays, sizes, edit=lambda text: text):
    source, layouts = emit(program), [layout_of(array) for array in arrays]
    library = _library(edit(source.text), tuple(entry.name for entry in source.entries))
    shapes = output_shapes(program, sizes)
    outputs = [np.zeros(shape, b.dtype) for b, shape in zip(program.outputs, shapes, strict=True)]
    for entry in source.entries:
        values = [ctypes.c_void_p(array.ctypes.data) for array in (*arrays, *outputs)]
        values += [np.ctypeslib.as_ctypes_type(t)(v) for t, v in entry.scalars(layouts, sizes)]
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        getattr(library, f"run_{entry.name}")(
            addresses, (ctypes.c_longlong * 6)(*entry.dimensions(sizes))
        )
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def run_on_host(target, *arrays, sizes=None):
    variant, solved = variants_of(target).choose([layout_of(a) for a in arrays], sizes or {})
    return run_program(variant.program, arrays, solved)
