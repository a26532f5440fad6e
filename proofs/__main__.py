"""Check every theorem, or write them out as SMT-LIB."""

import argparse
import sys
from pathlib import Path

from idxverify.evidence.smtlib import script
from proofs import check, theorems


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m proofs", description=__doc__)
    parser.add_argument("--list", action="store_true", help="print each theorem as it is proved")
    parser.add_argument("--smtlib", type=Path, metavar="FOLDER", help="a file for each step")
    arguments = parser.parse_args(argv)
    proved: set[str] = set()
    library = theorems()
    for theorem in library:
        if fault := check(theorem, proved):
            print(f"FAILED {theorem.name}: {fault}")
            continue
        proved.add(theorem.name)
        if arguments.list:
            given = f", given {'; '.join(map(str, theorem.given))}" if theorem.given else ""
            print(f"{theorem.name}: {theorem.claim}{given}")
        if arguments.smtlib:
            arguments.smtlib.mkdir(parents=True, exist_ok=True)
            for number, query in enumerate(theorem.queries()):
                path = arguments.smtlib / f"{theorem.name}.{number}.smt2"
                path.write_text(script(query.failure), encoding="utf-8")
    print(f"{len(proved)} of {len(library)} theorems proved")
    return 0 if len(proved) == len(library) else 1


if __name__ == "__main__":
    sys.exit(main())
