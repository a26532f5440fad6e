"""`idxverify check` on Inductor's output code."""

import argparse
from collections import Counter
from contextlib import nullcontext

from idxverify.cli.common import Result, read_text
from idxverify.cli.jobs import workers
from idxverify.errors import InputError
from idxverify.formats.inductor.module import read_inductor
from idxverify.launches.checks import check_program


def check_output_code(text: str, arguments: argparse.Namespace) -> Result:
    if arguments.guard or arguments.tensor or arguments.hoist is not None or arguments.outputs:
        raise InputError(
            "--guard, --hoist, --tensor and --outputs are not for Inductor's code. "
            "Give PyTorch's guards with --facts FILE or --assume."
        )
    code = read_inductor(text)
    guards = [*arguments.assume, *([read_text(arguments.facts)] if arguments.facts else [])]
    is_alone = bool(arguments.files)  # in a batch, the files have the workers
    with workers(arguments.jobs) if is_alone and arguments.jobs > 1 else nullcontext() as pool:
        report = check_program(code, guards, budget=arguments.budget, executor=pool)
    counts = Counter(launch.status for launch in report.launches)
    brief = f"{report.status.upper()}: kernels {', '.join(f'{x} {n}' for x, n in counts.items())}"
    advice = "" if guards or report else "\nNo guards were given. Pass them with --facts FILE."
    return Result(report.status, f"{report}\n{brief}{advice}", report.to_dict(), brief)
