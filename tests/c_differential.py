"""Random C expressions against g++ with UBSan: as read, as printed, and as simplified.

python tests/c_differential.py COUNT [FIRST_SEED]
"""

import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import idxverify as iv
from idxverify.expr import evaluate
from idxverify.formats.c.rewriting import simplify_c, write_c
from idxverify.formats.c.source import Source, operations_are_allowed

RANGES = {
    "int": (-(2**31), 2**31 - 1),
    "unsigned": (0, 2**32 - 1),
    "int64_t": (-(2**63), 2**63 - 1),
    "size_t": (0, 2**64 - 1),
    "short": (-(2**15), 2**15 - 1),
    "uint8_t": (0, 255),
}
CASTS = (*RANGES, "long", "unsigned long long", "int8_t", "uint16_t", "bool", "nvfuser_index_t")
BUILT_INS = {"threadIdx.x": (0, 1023), "blockIdx.x": (0, 2**31 - 2)}
LITERALS = (
    *("0", "1", "1", "2", "2", "3", "4", "4", "7", "8", "32", "40000", "1u", "2U", "5u", "1LL"),
    *("4L", "3ull", "0xFF", "0x7FFFFFFF", "0x80000000", "2147483648", "4294967295u", "010"),
)
BINDINGS = {"*": 10, "/": 10, "%": 10, "+": 9, "-": 9, "<<": 8, ">>": 8, "<": 7, ">=": 7}
BINDINGS |= {"==": 7, "!=": 7, "&": 5, "^": 4, "|": 3, "&&": 2, "||": 1}
OPERATORS = (*BINDINGS, *"+-*/%" * 3)
POINTS = 8
UNDEFINED = "undefined"

HARNESS = """
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdio>
#define KEEP(x) ({ volatile auto kept = (x); +kept; })  // so that g++ folds no overflow away unseen
#define min(a, b) ({ auto l = (a); auto r = (b); l < r ? l : r; })
#define max(a, b) ({ auto l = (a); auto r = (b); l < r ? r : l; })
static sigjmp_buf back;
static void trapped(int) { siglongjmp(back, 1); }
struct Axis { unsigned x; };
typedef unsigned long long Bits;
static void run(__int128 (*f)(const Bits*, int), int forms, const Bits* point) {
  for (volatile int form = 0; form < forms; form = form + 1) {
    if (sigsetjmp(back, 1)) { printf("undefined "); continue; }
    __int128 value = f(point, form);
    printf("%lld:%llu ", (long long)(value >> 64), (Bits)value);
  }
  printf("\\n");
}
"""


class Code(NamedTuple):
    text: str
    kept: str  # with every operand kept from folding
    binding: int = 12

    def within(self, binding):
        return self.text if self.binding >= binding else f"({self.text})"


def random_code(rng, depth, names):
    if depth == 0 or rng.random() < 0.1:
        leaf = rng.choice(names if rng.random() < 0.65 else LITERALS)
        return Code(leaf, f"KEEP({leaf})")
    x, y = (random_code(rng, depth - 1, names) for _ in range(2))
    kind = rng.choices(("binary", "cast", "prefix", "choice", "extreme"), (14, 4, 1, 1, 1))[0]
    if kind in ("cast", "prefix"):
        head = f"({rng.choice(CASTS)})" if kind == "cast" else rng.choice("-~!")
        return Code(head + x.within(12), f"KEEP({head}{x.kept})", 11)
    if kind == "choice":
        test = random_code(rng, depth - 1, names)
        text = f"{test.within(1)} ? {x.within(1)} : {y.within(1)}"
        return Code(text, f"KEEP({test.kept} ? {x.kept} : {y.kept})", 0)
    if kind == "extreme":
        function = rng.choice(("min", "max"))
        return Code(f"{function}({x.text}, {y.text})", f"{function}({x.kept}, {y.kept})")
    operator = rng.choice(OPERATORS)
    if operator in ("<<", ">>"):
        count = rng.choice(("1", "2", "5", "31", rng.choice(names)))
        y = Code(count, count)
    binding = BINDINGS[operator]
    text = f"{x.within(binding + (binding == 7))} {operator} {y.within(binding + 1)}"
    return Code(text, f"KEEP({x.kept} {operator} {y.kept})", binding)


class Case:
    """An expression over declared, undeclared and built-in variables, and points to try it at."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.types = {name: rng.choice(("int", "int64_t")) for name in ("i", "n")}
        self.index_type = rng.choice(("int", "int64_t"))
        declared = {name: rng.choice(list(RANGES)) for name in "ab"}
        self.types |= declared
        self.assume = [f"{type} {name};" for name, type in declared.items()]
        ranges = {name: RANGES[type] for name, type in self.types.items()} | BUILT_INS
        names = rng.sample(list(ranges), 3)
        for name in (name for name in names if rng.random() < 0.4):
            low, high = ranges[name] = rng.choice(
                ((0, 7), (1, 100), (0, min(ranges[name][1], 70000)))
            )
            self.assume.append(f"{name} >= {low} && {name} <= {high}")
        self.code = random_code(rng, rng.choice((1, 2, 2, 3)), names)
        self.points = [
            {name: some_value(rng, *ends) for name, ends in ranges.items()} for _ in range(POINTS)
        ]

    def read(self, point):
        """What the reader makes of it, with UNDEFINED where the prover may leave the point out."""
        sizes = self.types | {"nvfuser_index_t": self.index_type}
        point = point | {
            f"sizeof.{name}": 4 if type == "int" else 8 for name, type in sizes.items()
        }
        source = self.source
        try:
            if all(evaluate(fact, point) for fact in self.needs):
                value = evaluate(source.subject, point)
                return UNDEFINED if value is None else int(value)
        except iv.InputError:  # a shift too long to compute, which may not even be reached
            return None
        return UNDEFINED

    def forms(self, simplify):
        self.source = source = Source(self.code.text, self.assume)
        self.needs = [*operations_are_allowed(source.steps), *source.no_overflow({})]
        printed = iv.to_c(self.code.text, self.assume, syntax="c")
        return [self.code.kept, self.code.text, printed, write_c(source, simplify(source))]

    def function(self, number, forms):
        lines = [f"static __int128 f{number}(const Bits* p, int form) {{"]
        lines.append(f"typedef {self.index_type} nvfuser_index_t;")
        for place, name in enumerate(self.points[0]):
            if name in BUILT_INS:
                lines.append(f"Axis {name[:-2]} = {{(unsigned)p[{place}]}};")
            else:
                lines.append(f"{self.types[name]} {name} = p[{place}];")
        lines += [f"if (form == {k}) return {form};" for k, form in enumerate(forms)]
        rows = (",".join(f"{value % 2**64}u" for value in point.values()) for point in self.points)
        table = ",".join(f"{{{row}}}" for row in rows)
        return "\n".join(
            [*lines, "return 0; }", f"static const Bits p{number}[][6] = {{{table}}};"]
        )


def some_value(rng, low, high):
    edges = [low, low + 1, high, high - 1, 2**31, 2**31 - 1, -(2**31), 2**32, 46341, 65536]
    choices = rng.choice((edges, range(-4, 9), range(-4, 40), [rng.randint(low, high)]))
    return rng.choice([value for value in choices if low <= value <= high])


def compiled_values(functions, forms):
    calls = "".join(
        f"for (auto& point : p{number}) run(f{number}, {forms}, point);\n"
        for number in range(len(functions))
    )
    main = f"int main() {{ signal(SIGILL, trapped); signal(SIGFPE, trapped);\n{calls}}}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cases.cpp").write_text("\n".join([HARNESS, *functions, main]))
        flags = ["-std=c++20", "-w", "-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
        subprocess.run(["g++", *flags, "cases.cpp", "-o", "cases"], cwd=folder, check=True)
        output = subprocess.run([Path(folder, "cases")], capture_output=True, text=True, check=True)
    return [list(map(_number, line.split())) for line in output.stdout.splitlines()]


def _number(word):
    high, _, low = word.partition(":")
    return word if word == UNDEFINED else (int(high) << 64) + int(low)


def compare(seeds, simplify=simplify_c):
    """Counts of points by kind, and a line for each expression that disagrees."""
    cases = list(map(Case, seeds))
    forms = [case.forms(simplify) for case in cases]
    functions = [case.function(number, forms[number]) for number, case in enumerate(cases)]
    rows = iter(compiled_values(functions, forms=4))
    counts, faults = Counter(), {}
    for seed, case, texts in zip(seeds, cases, forms, strict=True):
        for point in case.points:
            truth, *others = next(rows)
            read = case.read(point)
            found = [truth if read is None else read, *others]
            counts[UNDEFINED if truth == UNDEFINED else "defined"] += 1
            if set(found[:1] if truth == UNDEFINED else found) != {truth}:
                faults[seed] = f"{seed}: {texts[1:]} {case.assume} at {point}: {found} for {truth}"
    return counts, list(faults.values())


def main(count, first=0):
    totals = Counter()
    for start in range(first, first + count, 500):
        seeds = range(start, min(start + 500, first + count))
        counts, faults = compare(seeds)
        totals += counts + Counter(expressions=len(seeds), disagreements=len(faults))
        print(*faults, sep="\n", end="\n" if faults else "", flush=True)
    print(dict(totals))
    return 1 if totals["disagreements"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
