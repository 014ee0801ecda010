"""A batch's scans, spread over local processes or a Dask cluster. Each yields the outcomes as they come."""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from pathlib import Path

import torch

from .errors import SGMaRLError
from .scan_job import Outcome, ScanJob

# Each scan and its result's file, by its place in the batch.
Tasks = Mapping[int, tuple[Path, Path]]
Outcomes = Generator[tuple[int, Outcome], None, None]
CONNECTING_SECONDS = 10


def _lost(scan: Path) -> Outcome:
    return Outcome(scan, None, f"{scan}: the process that worked on it died, perhaps for want of memory.")


def in_processes(job: ScanJob, tasks: Tasks, count: int) -> Outcomes:
    """If a process dies, the scans that were under way are done again one at a time, to find the one to blame."""
    waiting, threads = deque(tasks), max(1, torch.get_num_threads() // count)
    while waiting:
        suspects = deque((yield from _until_broken(job, tasks, waiting, min(count, len(waiting)), threads)))
        while suspects:
            for index in (yield from _until_broken(job, tasks, suspects, 1, threads)):
                yield index, _lost(tasks[index][0])


def _until_broken(
    job: ScanJob, tasks: Tasks, waiting: deque[int], count: int, threads: int
) -> Generator[tuple[int, Outcome], None, list[int]]:
    """Work through `waiting`. Returns the tasks that were under way if a process died."""
    running: dict[Future[Outcome], int] = {}
    # A fork would inherit the locks of torch's threads.
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), torch.set_num_threads, (threads,)) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < count:
                    running[pool.submit(job, *tasks[waiting[0]])] = waiting[0]
                    waiting.popleft()
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    outcome = future.result()
                    yield running.pop(future), outcome
        except BrokenExecutor:
            pass
    return list(running.values())


def on_cluster(job: ScanJob, tasks: Tasks, address: str) -> Outcomes:
    """Dask gives a dead worker's scans to the others. The workers must see the same paths as we do."""
    try:
        import distributed
    except ImportError as error:
        raise SGMaRLError('A cluster needs Dask: pip install "sgmarl[dask]"') from error
    try:
        client = distributed.Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SGMaRLError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        scans, results = ([path.absolute() for path in paths] for paths in zip(*tasks.values(), strict=True))
        futures = dict(zip(client.map(job, scans, results, pure=False, key="sgmarl"), tasks, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            index = futures.pop(future)
            try:
                yield index, future.result()
            except distributed.KilledWorker:
                yield index, _lost(tasks[index][0])
            except Exception as error:
                raise SGMaRLError(f"The cluster failed: {error!r}. Its workers need this version of sgmarl.") from error
