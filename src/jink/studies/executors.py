"""Runs jobs on local processes or on a Dask cluster."""

import importlib
import logging
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from types import TracebackType
from typing import Any, Self

from jink.backends.parallel import count_cores
from jink.core.errors import JinkError, import_extra
from jink.evaluation.worker_processes import bind_lifetime_to_parent

_CONNECT_TIMEOUT_S = 4
_MAX_CLUSTER_JOBS = 1_024  # submitted at once: enough for a cluster that grows during the study
_JOBS_PER_PROCESS = 2
_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")


class WorkerPool:
    """Single-threaded local processes, or the workers of a Dask scheduler.

    Args:
        worker_count: The number of local processes; by default one for each core.
        scheduler_address: The address of a Dask scheduler, to use in place of local processes.
        uses_gpu: Whether the local processes may use a GPU. Each process that does occupies GPU memory.

    Raises:
        JinkError: If `worker_count` is under 1, both arguments are given, or the scheduler is unreachable.
    """

    def __init__(
        self, worker_count: int | None = None, scheduler_address: str | None = None, uses_gpu: bool = False
    ) -> None:
        if worker_count is not None and worker_count < 1:
            raise JinkError(f"workers cannot be {worker_count}: should be 1 or more")
        if worker_count and scheduler_address:
            raise JinkError(
                f"workers = {worker_count} has no effect with a scheduler, which manages the workers"
            )
        self._uses_gpu = uses_gpu
        self._worker_count = worker_count or count_cores()
        self._client = _connect_to_scheduler(scheduler_address) if scheduler_address else None
        self._max_running_jobs = _MAX_CLUSTER_JOBS if self._client else _JOBS_PER_PROCESS * self._worker_count
        self._executor: Any = (
            self._client.get_executor(pure=False) if self._client else self._create_process_pool()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: object, traceback: TracebackType | None) -> None:
        if self._client:
            self._executor.shutdown(wait=False)
            self._client.close()
        elif error:
            self._executor.kill_workers()
        else:
            self._executor.shutdown(cancel_futures=True)

    def get_cluster_warning(self) -> str | None:
        """Return a warning if the cluster has no workers or has multithreaded workers."""
        thread_counts = list(self._client.nthreads().values()) if self._client else [1]
        if not thread_counts:
            return "The scheduler has no workers yet. Waiting for a worker to connect."
        if max(thread_counts) > 1:
            return "Workers with several threads overstate CPU times: use --nthreads 1."
        return None

    def run_jobs[J](self, function: Callable[[J], Any], jobs: Iterable[J]) -> Iterator[tuple[J, Any]]:
        """Apply `function` to each of `jobs` on the workers.

        When a local worker dies, all running jobs fail. Each job is then retried in isolation, so that
        only the job that caused the crash is reported as failed.

        Yields:
            Each job with its result or the exception that it raised, in order of completion.

        Raises:
            JinkError: If the connection to the Dask scheduler is lost.
        """
        pending_jobs = deque(jobs)
        retry_jobs = deque[J]()
        running_jobs: dict[Future[Any], J] = {}
        while pending_jobs or retry_jobs or running_jobs:
            is_isolated = bool(retry_jobs) and not running_jobs
            if is_isolated:
                job = retry_jobs.popleft()
                running_jobs[self._submit_job(function, job)] = job
            elif not retry_jobs:
                while pending_jobs and len(running_jobs) < self._max_running_jobs:
                    job = pending_jobs.popleft()
                    running_jobs[self._submit_job(function, job)] = job
            for future in wait(running_jobs, return_when=FIRST_COMPLETED).done:
                if future.cancelled():
                    raise JinkError(
                        "lost the connection to the Dask scheduler; run the study again to resume"
                    )
                job = running_jobs.pop(future)
                error = future.exception()
                if isinstance(error, BrokenExecutor) and not is_isolated:
                    retry_jobs.append(job)
                else:
                    yield job, error or future.result()

    def preload_module(self, module_name: str) -> None:
        """Start the local processes, and import `module_name` in them, without waiting."""
        for _ in range(0 if self._client else self._worker_count):
            self._submit_job(_import_module, module_name)

    def run_gpu_jobs[J](self, function: Callable[[J], Any], jobs: Iterable[J]) -> Iterator[tuple[J, Any]]:
        """Do what `run_jobs` does for jobs that fill a GPU. Without a cluster, this process runs them."""
        if self._client:
            yield from self.run_jobs(function, jobs)
            return
        for job in jobs:
            try:
                result = function(job)
            except Exception as error:  # as a worker would return it, such as a lack of GPU memory
                result = error
            yield job, result

    def _create_process_pool(self) -> Executor:
        return ProcessPoolExecutor(
            self._worker_count, multiprocessing.get_context("spawn"), _initialize_worker, (self._uses_gpu,)
        )

    def _submit_job[J](self, function: Callable[[J], Any], job: J) -> Future[Any]:
        try:
            return self._executor.submit(function, job)
        except BrokenExecutor:
            self._executor = self._create_process_pool()
            return self._executor.submit(function, job)


def _initialize_worker(uses_gpu: bool) -> None:
    """Limit this process to one thread, ignore SIGINT, and exit when the parent process exits."""
    os.environ.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"))
    if not uses_gpu:
        os.environ["JAX_PLATFORMS"] = "cpu"
    bind_lifetime_to_parent()
    logging.getLogger("jink.regions").disabled = True  # the parent has already logged the choice of region


def _import_module(module_name: str) -> None:
    importlib.import_module(module_name)


def _connect_to_scheduler(address: str) -> Any:
    distributed = import_extra("distributed", "dask")
    try:
        return distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise JinkError(f"cannot connect to a Dask scheduler at {address}: run dask scheduler") from error
