"""How many launchers of three Triton libraries does `check_triton` decide?

    pip install --no-deps --target FOLDER/liger-kernel liger-kernel==0.8.7
    pip install --no-deps --target FOLDER/fla-core fla-core==0.6.2
    pip install --no-deps --target FOLDER/flag-gems flag-gems==5.0.2
    pip install --no-deps --target FOLDER/deps einops PyYAML==6.0.3 sqlalchemy==2.0.48
    python benchmarks/triton_survey/survey.py FOLDER [--only ID...] [--json FILE]

The launchers were chosen before any was checked. One that runs past the limit is not decided.
"""

import argparse
import importlib
import json
import multiprocessing
import time
import traceback
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cases import (
    Case,
    import_without_a_gpu,
    launcher_of,
    read_cases,
    symbolic_arguments,
    use_wheels_in,
)

import idxverify as iv

LIMIT_SECONDS = 90


def check(case: Case, parent: Connection) -> None:
    try:
        report = iv.check_triton(launcher_of(case), symbolic_arguments(case), assume=case.assume)
    except Exception as error:
        parent.send({"status": "error", "doubts": [repr(error)], "report": traceback.format_exc()})
        return
    unknown = [verdict for verdict in report.obligations if verdict.status == "unknown"]
    parent.send(
        {
            "status": report.status,
            "faults": [fault.to_dict() for fault in report.faults],
            "doubts": [doubt for verdict in unknown for doubt in verdict.details],
            "report": str(report),
        }
    )


def check_in_a_child(case: Case) -> dict[str, Any]:
    context, start = multiprocessing.get_context("fork"), time.monotonic()
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=check, args=(case, sender))
    child.start()
    sender.close()
    try:
        found = receiver.recv() if receiver.poll(LIMIT_SECONDS) else {"status": "timeout"}
    except EOFError:
        found = {"status": "error", "doubts": ["the process died"]}
    child.kill()
    child.join()
    seconds = round(time.monotonic() - start, 1)
    return {"id": case.id, "seconds": seconds, "faults": [], "doubts": []} | found


def in_a_line(result: dict[str, Any]) -> str:
    faults = [
        f"{fault['kind']} at {Path(fault['file']).name}:{fault['line']}: {fault['message']}"
        for fault in result["faults"]
    ]
    first = " ".join(next(iter(faults + result["doubts"]), "").split())
    return f"{result['id']:38} {result['status']:8} {result['seconds']:5.1f} s  {first[:200]}"


def main() -> None:
    cases = read_cases()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases), metavar="ID")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    chosen = [cases[name] for name in options.only]
    use_wheels_in(options.folder)
    import_without_a_gpu(chosen)
    importlib.import_module("idxverify.launches.launchers")  # or each child would
    results = []
    for case in chosen:
        results.append(check_in_a_child(case))
        print(in_a_line(results[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    counts = Counter(result["status"] for result in results)
    decided = counts["proved"] + counts["refuted"]
    each = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    print(f"decided {decided} of {len(results)} ({decided / len(results):.0%}): {each}")


if __name__ == "__main__":
    main()
