"""Real signals, sent to a process while Z3 works on a claim that it cannot decide."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

CUBES, POSITIVE, HOURS = "x*x*x + y*y*y != z*z*z", "x > 0 and y > 0", 4_000_000_000
PATIENCE = 120  # only so that a failure ends

# Every process says when it has spent a while in one call to Z3.
ANNOUNCING = """
import multiprocessing, os, sys, threading, z3
multiprocessing.set_start_method("fork")
check = z3.Solver.check
def announced(solver):
    timer = threading.Timer(0.3, os.write, (2, b"solving\\n"))
    timer.start()
    try:
        return check(solver)
    finally:
        timer.cancel()
z3.Solver.check = announced
"""
COMMAND_LINE = "from idxverify.cli import main; sys.exit(main())"
IN_THREADS = f"""
from concurrent.futures import ThreadPoolExecutor
from idxverify.batch import prove_many
try:
    with ThreadPoolExecutor(2) as pool:
        list(prove_many([({CUBES!r}, {POSITIVE!r})] * 99, executor=pool, budget={HOURS}))
except KeyboardInterrupt:
    print(next(prove_many([("x * x % 4 != 2", "x > 0")])).status)
"""


@contextmanager
def solving(code, *arguments, calls=1):
    with subprocess.Popen(
        [sys.executable, "-c", ANNOUNCING + code, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell's background job starts with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert [process.stderr.readline() for _ in range(calls)] == ["solving\n"] * calls
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def batch(tmp_path, jobs):
    easy, hard = {"claim": "x <= x"}, {"claim": CUBES, "assume": POSITIVE}
    (path := tmp_path / "claims.jsonl").write_text("\n".join(map(json.dumps, [easy, hard] * 3)))
    options = ["--json", f"--jobs={jobs}", f"--budget={HOURS}"]
    return solving(COMMAND_LINE, "prove", "--file", str(path), *options, calls=jobs)


def test_ctrl_c_stops_one_claim():
    with solving(COMMAND_LINE, "prove", CUBES, "--assume", POSITIVE, f"--budget={HOURS}") as child:
        child.send_signal(signal.SIGINT)

        assert child.communicate(timeout=PATIENCE) == ("", "")
        assert child.returncode == 130


@pytest.mark.parametrize(
    ("jobs", "send", "finished"), [(1, os.kill, [1]), (2, os.kill, [1, 3]), (2, os.killpg, [1, 3])]
)
def test_an_interrupted_batch_keeps_what_it_finished(tmp_path, jobs, send, finished):
    with batch(tmp_path, jobs) as child:
        send(child.pid, signal.SIGINT)
        out, err = child.communicate(timeout=PATIENCE)

    assert [json.loads(line)["line"] for line in out.splitlines()] == finished
    assert (child.returncode, err) == (130, "")


def test_workers_do_not_outlive_a_batch_that_is_killed(tmp_path):
    with batch(tmp_path, jobs=2) as child:
        child.kill()
        out, _ = child.communicate(timeout=PATIENCE)  # the pipes close with the last worker

    assert json.loads(out)["line"] == 1


def test_ctrl_c_stops_a_batch_in_threads_and_the_solver_still_serves():
    with solving(IN_THREADS, calls=2) as child:
        child.send_signal(signal.SIGINT)

        assert child.communicate(timeout=PATIENCE)[0] == "proved\n"
