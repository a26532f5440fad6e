"""Saves each graph that torch.compile generates, with the guards under which it is called.

with saving_output_code("graphs"):
    torch.compile(model, dynamic=True)(x)
"""

import itertools
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from torch._inductor.graph import GraphLowering
from torch._inductor.virtualized import V


@contextmanager
def saving_output_code(folder, on_saved=lambda path: None):
    numbers = itertools.count()

    def save(code):
        if "def call(" not in code:
            return
        shapes, guards = V.graph.sizevars.shape_env, []
        for size, bounds in shapes.var_to_range.items():
            guards += [f"{size} >= {bounds.lower}"] if bounds.lower.is_Integer else []
            guards += [f"{size} <= {bounds.upper}"] if bounds.upper.is_Integer else []
        guards += [str(guard.expr) for guard in shapes.guards]
        path = Path(folder, f"graph{next(numbers)}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(code, "utf-8")
        path.with_suffix(".guards").write_text("\n".join(guards) + "\n", "utf-8")
        on_saved(path)

    with (
        mock.patch.object(GraphLowering, "save_output_code", staticmethod(save)),
        torch._inductor.config.patch(force_disable_caches=True),  # a cached graph is not saved
    ):
        yield
