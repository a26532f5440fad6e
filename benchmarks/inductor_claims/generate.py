"""Compile a network on a GPU, and save Inductor's output code with the guards it relies on."""

import argparse
import itertools
import json
from pathlib import Path

import torch
from networks import NETWORKS
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V


def guards(shapes) -> list[str]:
    """The ranges of the sizes, then the guards, as SymPy prints them."""
    facts = []
    for size, bounds in shapes.var_to_range.items():
        if bounds.lower.is_Integer:
            facts.append(f"{size} >= {bounds.lower}")
        if bounds.upper.is_Integer:
            facts.append(f"{size} <= {bounds.upper}")
    return facts + [str(guard.expr) for guard in shapes.guards]


def record(name: str, folder: Path) -> None:
    """Run one network forward and backward, and write a file for each graph."""
    numbers = itertools.count()

    def save(code: str) -> None:
        if "def call(" not in code:
            return
        shapes = V.graph.sizevars.shape_env
        sizes = getattr(shapes, "backed_var_to_val", None) or shapes.var_to_val
        graph = {
            "torch": torch.__version__,
            "code": code,
            "guards": guards(shapes),
            "example": {str(size): int(value) for size, value in sizes.items() if value.is_Integer},
        }
        (folder / f"{name}-{next(numbers)}.json").write_text(json.dumps(graph))

    GraphLowering.save_output_code = staticmethod(save)
    torch._inductor.config.force_disable_caches = True
    torch._inductor.config.compile_threads = 1
    torch._inductor.config.triton.autotune_pointwise = False
    if name in ("vit", "mixer"):  # PyTorch 2.11 fails an assertion in this analysis on these.
        torch._inductor.config.triton.coalesce_tiling_analysis = False
    network, shape = NETWORKS[name]
    x = torch.randn(shape, device="cuda", requires_grad=True)
    result = torch.compile(network().cuda(), dynamic=True)(x)
    sum(y.sum() for y in (result if isinstance(result, tuple) else [result])).backward()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("network", choices=NETWORKS)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    record(args.network, args.folder)


if __name__ == "__main__":
    main()
