import random
from collections import defaultdict

import pytest
from oracles import box, python_value

import idxverify as iv
from idxverify.cli import main


def ways_by_hand(index, size, threads, guard):
    words = defaultdict(set)
    for point in box(k=range(3), t=range(threads)):
        if python_value(guard, point):
            start, phase = python_value(index, point) * size, point["t"] // min(32, 128 // size)
            for word in range(start // 4, (start + size - 1) // 4 + 1):
                words[point["k"], phase, word % 32].add(word)
    return max(map(len, words.values()), default=0)


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
def test_the_ways_are_those_counted_byte_by_byte(size):
    rng = random.Random(size)
    for _ in range(25):
        a, b, c, threads = (rng.choice([1, 2, 3, 8, 16, 33, 64]) for _ in range(4))
        index, guard = f"(t * {a} * k ^ t // {b}) + t % {c} * 32", f"t % {b} <= k"
        in_cuda = [text.replace("t", "(threadIdx.y * 2 + threadIdx.x)") for text in (index, guard)]

        access = iv.SharedAccess(in_cuda[0], size, (2, threads), {"k": 3}, in_cuda[1])

        assert access.conflict().ways == ways_by_hand(index, size, 2 * threads, guard)


def test_a_conflict_in_a_later_phase_warp_or_iteration_is_found():
    late = "threadIdx.x * 16 if threadIdx.x >= 48 and k == 2 else threadIdx.x"

    conflict = iv.SharedAccess(late, 8, 64, {"k": 3}).conflict()

    assert (conflict.ways, conflict.threads[0], conflict.iteration) == (16, (48, 0, 0), {"k": 2})


def test_a_chosen_swizzle_keeps_the_vectors_whole():
    write = iv.SharedAccess("threadIdx.x * 8", 2, 256, vector=8)
    read = iv.SharedAccess("threadIdx.x % 32 * 64 + threadIdx.x // 32 * 8", 2, 256, vector=8)

    choice = iv.choose_swizzle(2048, [write, read])

    assert (read.conflict().ways, choice.ways, choice.swizzle) == (8, 1, iv.Cute.tma(128, 2))


def test_it_says_when_no_swizzle_is_free_of_conflicts():
    write = iv.SharedAccess("threadIdx.x * 4", 4, 256, vector=4)
    column = iv.SharedAccess("threadIdx.x * 32", 4, 32)

    assert "none of" in str(choice := iv.choose_swizzle(1024, [write, column])) and choice.ways == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("i", 4, 32), "i is not a thread index"),
        (("threadIdx.x - 1", 4, 32), "can be -1"),
        (("threadIdx.x", 3, 32), "1, 2, 4, 8 or 16 bytes"),
        (("threadIdx.x", 4, (64, 32)), "1024 threads"),
        (("threadIdx.x", 4, ()), "one to three extents"),
        (("threadIdx.x", 4, True), "from 1 up"),
        (("64 // threadIdx.x", 4, 32), "divides by zero"),
        (("threadIdx.x", 4, 32, None, (), 4), "multiple of 4"),
    ],
)
def test_a_bad_access_is_refused(arguments, message):
    with pytest.raises(iv.InputError, match=message):
        iv.SharedAccess(*arguments).conflict()


def test_the_command_reports_the_threads_and_a_swizzle(capsys):
    accesses = ["threadIdx.y * 32 + threadIdx.x", "threadIdx.x * 32 + threadIdx.y"]

    assert main(["banks", *accesses, "--block", "32,32", "--tile", "1024"]) == 1
    assert main(["banks", accesses[0], "--block", "32,32", "--json"]) == 0
    printed = capsys.readouterr().out
    assert "32 ways in bank 0" in printed and "Cute(bits=5, base=0, shift=5) has no" in printed
