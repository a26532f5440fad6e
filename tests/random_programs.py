"""Random TVMScript with threads, barriers and scratch memory, judged by brute force.

python tests/random_programs.py COUNT [FIRST_SEED]
"""

import itertools
import random
import sys
from collections import Counter, namedtuple

import idxverify as iv
from idxverify.evidence.verdict import worst

BUDGET = 50_000
SIZES = (1, 2, 3, 4)
THREADS, BLOCKS = 3, 2
EXTENTS = {"A": "6 * n", "B": "6 * n", "S": "6", "G": "6", "R": "2"}
HEAD = """@T.prim_func
def main(A: T.Buffer(("6 * n",)), B: T.Buffer(("6 * n",))):
    G = T.alloc_buffer((6,))
"""
ALLOCATIONS = {
    "S": 'S = T.alloc_buffer((6,), scope="shared")',
    "R": 'R = T.alloc_buffer((2,), scope="local")',
}
# What a proved line of the report rules out.
RULED_OUT = {
    "in bounds": "bounds",
    "no race": "race",
    "each barrier": "barrier",
    "before it is read": "unwritten",
    "every element": "unfilled",
}

Loop = namedtuple("Loop", "name extent binding body")
Branch = namedtuple("Branch", "condition then otherwise")
Copy = namedtuple("Copy", "target index source at")
Allocate = namedtuple("Allocate", "buffer")
Barrier = namedtuple("Barrier", "number")


class Generator:
    def __init__(self, rng):
        self._rng, self._numbers = rng, itertools.count()

    def program(self):
        tops = (self._kernel, self._kernel, self._kernel, self._on_host, self._kernel_in_a_loop)
        return [self._rng.choice(tops)() for _ in range(self._rng.choice((1, 1, 2)))]

    def _name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def _on_host(self):
        name, extent = self._name("p"), self._rng.choice(("6", "n", "6 * n"))
        return Loop(name, extent, "parallel", self._body([name], "BG", 2, on_host=True))

    def _kernel_in_a_loop(self):
        name = self._name("h")
        return Loop(name, "n", "serial", [self._kernel([name])])

    def _kernel(self, names=()):
        rng, block = self._rng, self._name("b")
        names = [*names, block]
        inner = [self._threads(names) for _ in range(rng.choice((1, 1, 2)))]
        inner.insert(1, self._barrier(names))
        if rng.random() < 0.3:
            turn = self._name("k")
            inner = [Loop(turn, "n", "serial", [self._threads([*names, turn]), *inner[1:]])]
        body = [Allocate("S"), Allocate("R"), *inner]
        return Loop(block, str(rng.choice((1, 1, BLOCKS))), "blockIdx.x", body)

    def _threads(self, names):
        thread = self._name("t")
        body = self._body([*names, thread], self._rng.choice(("S", "SSB", "SBGR")), 2)
        return Loop(thread, str(THREADS), "threadIdx.x", body)

    def _body(self, names, buffers, depth, on_host=False):
        rng, body = self._rng, []
        for _ in range(rng.randint(1, 4)):
            choice = rng.random() if depth else rng.uniform(0.3, 1)
            if choice < 0.2:
                name, extent = self._name("k"), rng.choice(("2", "3", "n", "n - 1", names[0]))
                inner = self._body([*names, name], buffers, depth - 1, on_host)
                if "S" in buffers and rng.random() < 0.1:
                    inner.insert(0, Allocate("R"))
                body.append(Loop(name, extent, "serial", inner))
            elif choice < 0.3:
                test = (
                    f"{rng.choice([*names, 'n'])} {rng.choice(('== 0', '< 2', '% 2 == 1', '< 3'))}"
                )
                arms = (self._body(names, buffers, depth - 1, on_host) for _ in range(2))
                body.append(Branch(test, next(arms), next(arms) if rng.random() < 0.4 else []))
            elif choice < 0.6 and not on_host:
                body.append(self._barrier(names))
            else:
                target, source = rng.choice(buffers), rng.choice(buffers + "A")
                body.append(
                    Copy(target, self._index(names, target), source, self._index(names, source))
                )
        return body

    def _barrier(self, names):
        """Some are passed only at some sizes, or in some turns."""
        barrier, uniform = Barrier(next(self._numbers)), [x for x in ("n", *names) if x[0] != "t"]
        at_times = Branch(f"{self._rng.choice(uniform)} % 2 == 1", [barrier], [])
        looped = Loop(self._name("k"), "n - 1", "serial", [barrier])
        return self._rng.choice((barrier, barrier, barrier, at_times, looped))

    def _index(self, names, buffer):
        rng = self._rng
        own = next(name for name in reversed(names) if name[0] in "tp")
        other = rng.choice(names)
        if buffer == "R":
            return rng.choice(("0", "0", f"{other} % 2"))
        block = next((name for name in names if name[0] == "b"), "0")
        usual = own if buffer == "S" or own[0] == "p" else f"{block} * 3 + {own}"
        index = rng.choice(
            (
                *[usual] * 5,
                f"2 - {own}",
                f"({own} + {other}) % 3",
                f"{other} % 2 * 3 + {own}",
                f"({other} + 1) % 2 * 3 + 2 - {own}",
                f"{other} * 6 + {usual}",
                rng.choice(("0", other, f"{own} // 2")),
            )
        )
        is_safe = index == usual and own[0] == "t"
        return index if is_safe or rng.random() < 0.05 else f"({index}) % ({EXTENTS[buffer]})"


def text_of(body, depth=1):
    lines, indent = [], "    " * depth
    for node in body:
        match node:
            case Loop(name, extent, "serial" | "parallel" as kind, inner):
                lines += [f"{indent}for {name} in T.{kind}({extent}):", text_of(inner, depth + 1)]
            case Loop(name, extent, axis, inner):
                head = f'{indent}for {name} in T.thread_binding({extent}, thread="{axis}"):'
                lines += [head, text_of(inner, depth + 1)]
            case Branch(condition, then, otherwise):
                lines += [f"{indent}if {condition}:", text_of(then, depth + 1)]
                lines += [f"{indent}else:", text_of(otherwise, depth + 1)] if otherwise else []
            case Copy(target, index, source, at):
                lines.append(f"{indent}{target}[{index}] = {source}[{at}]")
            case Allocate(buffer):
                lines.append(indent + ALLOCATIONS[buffer])
            case Barrier():
                lines.append(f'{indent}T.tvm_storage_sync("shared")')
    return "\n".join(lines)


# Who made an access: the outermost statement's turn, the block or iteration, and the thread.
Event = namedtuple("Event", "cell writes stage block thread barriers")


class BruteForce:
    """Lists every access, and compares all pairs."""

    def __init__(self, program, n):
        self.faults, self._events, self._stages = set(), [], itertools.count()
        self._run_on_host(program, {"n": n})
        by_cell = {}
        for event in self._events:
            by_cell.setdefault(event.cell, []).append(event)
        for cell, events in by_cell.items():
            self._judge(cell[0], events)
        if any(
            ("B", k, ()) not in {e.cell for e in self._events if e.writes} for k in range(6 * n)
        ):
            self.faults.add(("unfilled", "B"))

    def _judge(self, buffer, events):
        def is_before(k, j):
            a, b = events[k], events[j]
            if a.stage != b.stage:
                return a.stage < b.stage
            return a.block == b.block and (
                k < j if a.thread == b.thread else a.barriers < b.barriers
            )

        for k, j in itertools.combinations(range(len(events)), 2):
            if (
                (events[k].writes or events[j].writes)
                and not is_before(k, j)
                and not is_before(j, k)
            ):
                self.faults.add(("race", buffer))
        writes = [k for k, event in enumerate(events) if event.writes]
        for j, event in enumerate(events):
            if buffer != "A" and not event.writes and not any(is_before(k, j) for k in writes):
                self.faults.add(("unwritten", buffer))

    def _run_on_host(self, body, values):
        for loop in body:
            stage = next(self._stages)
            for index in range(eval(loop.extent, {}, values)):
                at = values | {loop.name: index}
                if loop.binding == "serial":
                    self._run_on_host(loop.body, at)
                    continue
                threads = range(THREADS if loop.binding == "blockIdx.x" else 1)
                passed = [[] for _ in threads]
                for thread in threads:
                    self._run(loop.body, at, (stage, index, thread), passed[thread], {})
                if any(barriers != passed[0] for barriers in passed):
                    self.faults.add(("barrier", None))

    def _run(self, body, values, who, passed, copies):
        for node in body:
            match node:
                case Loop(name, extent, binding, inner):
                    indices = (
                        who[2:] if binding == "threadIdx.x" else range(eval(extent, {}, values))
                    )
                    for index in indices:
                        self._run(inner, values | {name: index}, who, passed, copies)
                case Branch(condition, then, otherwise):
                    self._run(
                        then if eval(condition, {}, values) else otherwise,
                        values,
                        who,
                        passed,
                        copies,
                    )
                case Barrier(number):
                    passed.append((number, [at for name, at in values.items() if name[0] == "k"]))
                case Allocate(buffer):
                    copies = copies | {buffer: who[:2] if buffer == "S" else object()}
                case Copy(target, index, source, at):
                    for buffer, place, writes in ((source, at, False), (target, index, True)):
                        position = eval(place, {}, values)
                        if 0 <= position < eval(EXTENTS[buffer], {}, values):
                            cell = buffer, position, copies.get(buffer, ())
                            self._events.append(Event(cell, writes, *who, len(passed)))
                        else:
                            self.faults.add(("bounds", buffer))


def trial(seed):
    """Each line's kind and status, and what is wrong with the report, if anything."""
    program = Generator(random.Random(seed)).program()
    function = iv.read_tvmscript(text := HEAD + text_of(program))["main"]
    report = iv.check_program(function, f"n <= {SIZES[-1]}", outputs=["B"], budget=BUDGET)
    faults = set().union(*(BruteForce(program, n).faults for n in SIZES))
    # A name that is allocated twice makes two buffers, and so two lines.
    statuses = {}
    for verdict, (words, kind) in itertools.product(report.obligations, RULED_OUT.items()):
        if words in verdict.statement:
            named = {word.rstrip("_") for word in verdict.statement.split()} & EXTENTS.keys()
            statuses.setdefault((kind, next(iter(named), None)), []).append(verdict.status)
    # Once a run has left its buffer or its barriers, what follows has no meaning.
    derailed = any(kind in ("bounds", "barrier") for kind, _ in faults)
    outcomes, wrong = [], []
    for subject in {*statuses, *faults}:
        (kind, buffer), status = subject, worst(*statuses.get(subject, ()))
        if kind in ("bounds", "barrier") or not derailed:
            outcomes.append((kind, "faulty" if subject in faults else "right", status))
            if status == ("proved" if subject in faults else "refuted"):
                wrong.append(f"{kind} on {buffer} is falsely {status}")
    return outcomes, "\n".join([*wrong, text]) if wrong else ""


def main(count, first=0):
    totals, failures = Counter(), 0
    for seed in range(first, first + count):
        outcomes, wrong = trial(seed)
        totals.update(outcomes)
        if wrong:
            failures += 1
            print(seed, wrong, flush=True)
    for outcome, times in sorted(totals.items()):
        print(*outcome, times)
    print(f"{failures} of {count} reports are wrong")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
