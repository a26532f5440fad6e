"""The bank model beside Nsight Compute's counts of wavefronts. Needs a GPU and `ncu`.

python benchmarks/banks.py
"""

import csv
import subprocess
import sys

import idxverify as iv
from cuda_backend import driver
from cuda_backend.nvrtc import compile_cubin

THREADS = 256
LANE, WARP = iv.parse("threadIdx.x % 32"), iv.parse("threadIdx.x // 32")
# The bytes of an element, and the element that each thread takes.
LAYOUTS = {
    "2, rows": (2, WARP * 64 + LANE),
    "2, columns": (2, LANE * 64 + WARP),
    "2, columns swizzled": (2, iv.Cute(5, 1, 5)(LANE * 64 + WARP)),
    "2, stride 4": (2, LANE * 4),
    "4, rows": (4, WARP * 32 + LANE),
    "4, columns": (4, LANE * 32 + WARP),
    "4, columns xor": (4, LANE * 32 + (LANE ^ WARP)),
    "4, columns z-shape": (4, LANE * 32 + iv.where(LANE % 2 == 0, WARP, 31 - WARP)),
    "4, broadcast": (4, WARP + LANE // 8 * 32),
    "8, rows": (8, WARP * 32 + LANE),
    "8, columns": (8, LANE * 16 + WARP),
    "8, stride 2": (8, LANE * 2),
    "8, only the second phase": (8, iv.where(LANE < 16, LANE, LANE * 16)),
    "8, broadcast": (8, WARP + LANE * 0),
    "16, rows": (16, WARP * 32 + LANE),
    "16, columns": (16, LANE * 8 + WARP),
    "16, columns TMA 128": (16, iv.Cute.tma(128, 16)(LANE * 8 + WARP)),
    "16, columns TMA 64": (16, iv.Cute.tma(64, 16)(LANE * 8 + WARP)),
    "16, stride 2": (16, LANE * 2),
    "16, pairs of lanes alike": (16, LANE // 2),
    "16, broadcast": (16, WARP + LANE * 0),
}
OPERANDS = {
    2: ("u16", "h"),
    4: ("u32", "r"),
    8: ("v2.u32", "{r, s}"),
    16: ("v4.u32", "{r, s, t, u}"),
}
METRICS = [f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum" for op in ("st", "ld")]


def source(size, index):
    kind, registers = OPERANDS[size]
    in_c = iv.to_c(index, "threadIdx.x >= 0").replace("threadIdx.x", "thread")
    return f"""
    extern "C" __global__ void probe() {{
      __shared__ __align__(128) char tile[16384];
      const int thread = threadIdx.x;
      const unsigned at = __cvta_generic_to_shared(tile) + {size} * ({in_c});
      asm volatile("{{ .reg .u16 h; .reg .u32 r, s, t, u;"
                   "st.volatile.shared.{kind} [%0], {registers}; bar.sync 0;"
                   "ld.volatile.shared.{kind} {registers}, [%0]; }}" :: "r"(at) : "memory");
    }}"""


def launch_all():
    driver.enter(0)
    for layout in LAYOUTS.values():
        cubin = compile_cubin(source(*layout), driver.architecture(0))
        function, grid, block = driver.load_function(cubin, "probe", 0), (1, 1, 1), (THREADS, 1, 1)
        driver.call("cuLaunchKernel", function, *grid, *block, 0, 0, 0, 0)
    driver.call("cuCtxSynchronize")


def main():
    options = ["--csv", "--page", "raw", "--clock-control", "none", "--metrics", ",".join(METRICS)]
    command = ["ncu", *options, sys.executable, __file__, "--launch"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    _units, *rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    print(f"{'bytes, layout':28} ways predicted stores loads")
    for (name, (size, index)), row in zip(LAYOUTS.items(), rows, strict=True):
        access = iv.SharedAccess(index, size, THREADS)
        stores, loads = (row[metric] for metric in METRICS)
        print(
            f"{name:28} {access.conflict().ways:4} {access.wavefronts():9} {stores:>6} {loads:>5}"
        )


if __name__ == "__main__":
    launch_all() if "--launch" in sys.argv else main()
