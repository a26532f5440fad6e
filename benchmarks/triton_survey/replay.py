"""Do the faults that the survey found happen on a GPU?

    python benchmarks/triton_survey/replay.py FOLDER RESULTS.json [--jobs N] [--seconds S]

FOLDER and RESULTS.json are those of survey.py. For each case and kind of fault, the real launcher
is called at the counterexample that takes the least memory. A fault is confirmed by:

    grid        the kernel's launch being refused, with a grid past the limits
    overflow    an illegal access in the kernel, or an output that it leaves partly unwritten
    bounds      an illegal access in the kernel or, failing that, compute-sanitizer's memcheck
    unwritten   poison that is still in an output

A race or a division by zero raises no error on a GPU, so those are "not observable".
"""

import argparse
import json
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

import torch
from cases import import_without_a_gpu, read_cases, real_arguments, use_wheels_in
from torch.utils._pytree import tree_leaves
from trial import CONTROL, Trial

GIB = 2**30
OBSERVABLE = ("grid", "overflow", "bounds", "unwritten")
SANITIZER = shutil.which("compute-sanitizer") or shutil.which(
    "compute-sanitizer", path="/usr/local/cuda/bin"
)
MOST_SANITIZED_BYTES = GIB
MOST_SECONDS_EACH = 40
INVALID_ACCESS = "Invalid __global__"


@dataclass
class Job:
    """A trial, and the process that runs it."""

    trial: Trial
    memory: int = 0
    is_fresh: bool = False  # a new interpreter, which imports everything again
    is_sanitized: bool = False
    result: dict[str, Any] = field(
        default_factory=lambda: {"outcome": "timed out", "evidence": "it was not finished"}
    )

    def start(self, scratch: Path) -> None:
        self._files = Path(tempfile.mkdtemp(dir=scratch))
        self.trial.result_file = str(self._files / "result")
        self._started = time.monotonic()
        (self._files / "log").touch()
        self._pid = os.fork()
        if not self._pid:
            self._be_the_child()

    def _be_the_child(self) -> NoReturn:
        try:
            os.setsid()
            log = os.open(self._files / "log", os.O_WRONLY | os.O_APPEND)
            os.dup2(log, 1)
            os.dup2(log, 2)
            if not (self.is_fresh or self.is_sanitized or torch.cuda._is_in_bad_fork()):
                self.trial.run()
            (described := self._files / "trial").write_text(json.dumps(asdict(self.trial)))
            command = [sys.executable, str(Path(__file__).with_name("trial.py")), str(described)]
            if self.is_sanitized:
                command = [SANITIZER, "--print-limit", "3", *command]
            os.execv(command[0], command)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def has_ended(self, deadline: float) -> bool:
        """It is killed if its time is up."""
        is_late = time.monotonic() > min(deadline, self._started + MOST_SECONDS_EACH)
        has_exited = os.waitpid(self._pid, os.WNOHANG)[0] != 0
        if not has_exited and not is_late:
            return False
        with suppress(ProcessLookupError):
            os.killpg(self._pid, signal.SIGKILL)
        log = (self._files / "log").read_text(errors="replace")
        try:
            result = json.loads(Path(self.trial.result_file).read_text())
        except (OSError, ValueError):
            outcome = "error in harness" if has_exited else "timed out"
            result = {"outcome": outcome, "evidence": log[-2000:]}
        invalid = log[log.index(INVALID_ACCESS) :][:1000] if INVALID_ACCESS in log else ""
        if self.is_sanitized and self.trial.fault["kernel"] in invalid:
            self.result |= {"outcome": "confirmed", "evidence": invalid}
        elif self.is_sanitized:
            self.result["memcheck"] = result | {"log": log[-1000:]}
        else:
            self.result = result | {"seconds": round(time.monotonic() - self._started, 1)}
        return True

    def needs_the_sanitizer(self) -> bool:
        """A fence is only hit past a tensor's end, not just before its start."""
        is_unseen = self.trial.fault["kind"] == "bounds" and self.result["outcome"] != "confirmed"
        is_possible = bool(SANITIZER) and self.memory <= MOST_SANITIZED_BYTES
        return is_unseen and is_possible and not self.is_sanitized


def jobs_for(results: list[dict[str, Any]], folder: Path, most_memory: int) -> list[Job]:
    cases, jobs = read_cases(), []
    for result in results:
        faults = sorted(result["faults"], key=lambda fault: fault["memory"] or 0)
        for kind in dict.fromkeys(fault["kind"] for fault in faults):
            fault = next(fault for fault in faults if fault["kind"] == kind)
            others = sorted({each["kernel"] for each in faults} - {fault["kernel"]})
            jobs.append(job := Job(Trial(result["id"], fault, others, str(folder), True)))
            arguments = real_arguments(cases[result["id"]], fault["counterexample"], "meta")
            given = sum(x.nbytes for x in tree_leaves(arguments) if torch.is_tensor(x))
            launched = fault["memory"] or 0
            job.memory = min(given + launched, most_memory)  # the kernel may be given copies
            if kind not in OBSERVABLE:
                job.result = {"outcome": "not observable", "evidence": ""}
            elif (least := max(given, launched)) > most_memory:
                job.result = {"outcome": "too large", "evidence": f"{least / GIB:.1f} GiB"}
    return jobs


def prepare_once(jobs: list[Job]) -> None:
    """What fails here is done again by each child, more slowly."""
    cases = read_cases()
    with suppress(ImportError):
        from triton.runtime.cache import triton_key

        triton_key()  # it hashes the compiler
    try:
        import_without_a_gpu(cases[job.trial.case] for job in jobs)
    except Exception:
        traceback.print_exc()


def working_control(folder: Path, scratch: Path, deadline: float) -> Job:
    """The first way of running a trial that works on this machine."""
    fault = {"kind": "overflow", "kernel": "_copy_one"}
    for is_fresh, is_fenced in product((False, True), (True, False)):
        job = Job(Trial(CONTROL, fault, [], str(folder), is_fenced), is_fresh=is_fresh)
        job.start(scratch)
        while not job.has_ended(deadline):
            time.sleep(0.02)
        print(f"control, {is_fresh=}, {is_fenced=}: {job.result}", flush=True)
        if job.result["outcome"] in ("confirmed", "not confirmed"):
            break
    return job


def run_all(jobs: list[Job], options: argparse.Namespace, scratch: Path, deadline: float) -> None:
    waiting = [job for job in jobs if job.result["outcome"] == "timed out"]
    waiting.sort(key=lambda job: job.memory)
    prepare_once(waiting)
    way = working_control(options.folder, scratch, deadline)
    control = way.result | {"is_fenced": way.trial.is_fenced}
    for job in waiting:
        job.is_fresh, job.trial.is_fenced = way.is_fresh, way.trial.is_fenced
    save(jobs, control, options.json)
    running: list[Job] = []
    while running or (waiting and time.monotonic() < deadline):
        free = options.gib * GIB - sum(job.memory for job in running)
        fitting = [job for job in waiting if job.memory <= free]
        if fitting and len(running) < options.jobs and time.monotonic() < deadline:
            job = fitting[0]
            waiting.remove(job)
            job.start(scratch)
            running.append(job)
        for job in [job for job in running if job.has_ended(deadline)]:
            running.remove(job)
            print(in_a_line(job), flush=True)
            save(jobs, control, options.json)
            if job.needs_the_sanitizer():
                job.is_sanitized, job.trial = True, replace(job.trial, is_fenced=False)
                waiting.insert(0, job)
        time.sleep(0.02)


def in_a_line(job: Job) -> str:
    evidence = " ".join(job.result["evidence"].split())[:100]
    return f"{job.trial.case:38} {job.trial.fault['kind']:9} {job.result['outcome']:16} {evidence}"


def save(jobs: list[Job], control: dict[str, Any], file: Path | None) -> None:
    if file:
        faults = [{"id": job.trial.case, "fault": job.trial.fault} | job.result for job in jobs]
        versions = {name: sys.modules[name].__version__ for name in ("torch", "triton")}
        file.write_text(json.dumps(versions | {"control": control, "faults": faults}, indent=1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--jobs", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=100, help="for all faults together")
    parser.add_argument("--gib", type=int, default=45, help="of the GPU's memory, at once")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or looking for a GPU spoils forking
    use_wheels_in(options.folder)
    jobs = jobs_for(json.loads(options.results.read_text()), options.folder, options.gib * GIB)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        run_all(jobs, options, Path(scratch), deadline)
    counts = Counter(job.result["outcome"] for job in jobs)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))


if __name__ == "__main__":
    main()
