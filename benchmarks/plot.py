"""Plot what `kernels.py --json FILE` measured. Needs matplotlib.

python benchmarks/plot.py FILE PICTURE.png
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

SERIES = {
    "eager": ("PyTorch eager", "x", "#999999"),
    "dynamic": ("torch.compile, dynamic", "s", "#e69f00"),
    "static": ("torch.compile, static", "|", "#000000"),
    "ours": ("idxverify, dynamic", "o", "#0072b2"),
}


def main(source, target):
    rows = json.loads(Path(source).read_text("utf-8"))
    figure, axes = plt.subplots(figsize=(7.5, 7), layout="constrained")
    for runner, (label, marker, colour) in SERIES.items():
        speeds = [row[runner]["speed"] for row in rows.values()]
        axes.plot(speeds, list(rows), marker, color=colour, label=label)
    axes.set(xlabel="share of copy speed", xlim=(0, 1.08), ylim=(len(rows) - 0.5, -0.5))
    axes.grid(color="#eeeeee")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(target, dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
