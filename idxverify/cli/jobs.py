"""Running one function over a stream of items, in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

from idxverify.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
_Event = tuple[Literal["item", "done", "end"], Any]

_AHEAD_FOR_EACH_JOB = 256  # so that one slow item does not leave the other workers idle


def run_each(
    work: Callable[[T], R], items: Iterable[T], jobs: int, emit: Callable[[R], None]
) -> None:
    """Emit the results in order. On Ctrl-C, emit those too that wait behind an unfinished one."""
    if jobs == 1:
        for item in items:
            emit(work(item))
        return
    pending: deque[Future[R]] = deque()
    events: SimpleQueue[_Event] = SimpleQueue()
    room = threading.Semaphore(jobs * _AHEAD_FOR_EACH_JOB)
    try:
        with workers(jobs) as pool:
            # A thread reads, so that results come out while a pipe has no more to give.
            threading.Thread(target=_read, args=(items, room, events), daemon=True).start()
            reading, fault = True, None
            while reading or pending:
                kind, value = events.get()
                if kind == "item":
                    pending.append(pool.submit(work, value))
                    pending[-1].add_done_callback(lambda _: events.put(("done", None)))
                elif kind == "end":
                    reading, fault = False, value
                while pending and pending[0].done():
                    emit(pending.popleft().result())
                    room.release()
    except (KeyboardInterrupt, BrokenProcessPool) as error:
        for future in pending:
            if future.done() and future.exception() is None:
                emit(future.result())
        if isinstance(error, KeyboardInterrupt):
            raise
        raise InputError("A worker died, perhaps for lack of memory. Try fewer --jobs.") from None
    if fault is not None:
        raise fault


def _read(items: Iterable[T], room: threading.Semaphore, events: SimpleQueue[_Event]) -> None:
    try:
        for item in items:
            room.acquire()
            events.put(("item", item))
    except Exception as error:
        events.put(("end", error))
    else:
        events.put(("end", None))


@contextmanager
def workers(jobs: int) -> Iterator[ProcessPoolExecutor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(jobs, initializer=_start_worker) as pool:
        try:
            pool.submit(int)  # where workers are forked, this forks them all while no thread runs
            yield pool
        except BaseException:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            raise


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle, and a worker does not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
