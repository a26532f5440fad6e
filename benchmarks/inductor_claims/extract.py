"""Draw claims, evenly over the networks, from the graphs that generate.py saved.

The claims have no `truth`: check them by other means before they score a prover.
"""

import argparse
import ast
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from accesses import accesses
from terms import Scope, Translator, Unreadable
from wrapper import launches


def assumptions(guards: list[str], sizes: Scope, longest: int) -> list[str]:
    """The guards on integers, each once."""
    terms = [Translator(sizes).attempt(ast.parse(guard, mode="eval").body) for guard in guards]
    texts = [ast.unparse(term) for term in terms if not isinstance(term, Unreadable)]
    return [text for text in dict.fromkeys(texts) if len(text) <= longest]


def claims(path: Path, longest: int, seen: set, tally: Counter) -> Iterator[dict]:
    graph = json.loads(path.read_text())
    sizes = {name: ast.Name(name) for name in graph["example"]}
    guards = assumptions(graph["guards"], sizes, longest)
    for number, launch in enumerate(launches(graph["code"], sizes)):
        for access in accesses(launch):
            if isinstance(access, Unreadable):
                tally[str(access)] += 1
            elif (access.claim, access.facts) in seen:
                tally["duplicate"] += 1
            else:
                seen.add((access.claim, access.facts))
                tally["distinct"] += 1
                yield {
                    "id": f"{path.stem}-{number}-{access.line}",
                    "source": "Inductor output",
                    "tags": ["nonlinear"],
                    "claim": access.claim,
                    "assume": [*guards, *access.facts],
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--count", type=int, default=340)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--longest", type=int, default=200, help="characters in a guard")
    args = parser.parse_args()
    pools, tallies, seen = defaultdict(list), defaultdict(Counter), set()
    for path in sorted(args.folder.glob("*.json")):
        network = path.stem.rpartition("-")[0]
        pools[network] += claims(path, args.longest, seen, tallies[network])
    rng = random.Random(args.seed)
    for network, pool in pools.items():
        rng.shuffle(pool)
        print(network, dict(tallies[network]))
    drawn = [case for case in chain.from_iterable(zip_longest(*pools.values())) if case]
    args.output.write_text("".join(json.dumps(case) + "\n" for case in drawn[: args.count]))


if __name__ == "__main__":
    main()
