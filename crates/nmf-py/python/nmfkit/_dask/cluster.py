"""Runs the engine's requests on a `distributed` cluster.

Each block is an actor, which Dask neither moves nor spills, and frees with its future or its
client. A request is one task for each worker, which finds the worker's blocks by their keys.
"""

import contextlib
import uuid
import weakref
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask.config
import distributed

from .. import _native
from .._running import Runner
from .chunks import Chunk, Subtree, create_block

POLL_SECONDS = 0.2
"""How often a wait checks whether the job was cancelled."""
MAX_INLINE_BYTES = 4096
"""A larger request is scattered: Dask keeps the last 1,000 messages that carry tasks."""

_BLOCKS: weakref.WeakValueDictionary[str, _native.Block] = weakref.WeakValueDictionary()
"""On a worker, the actors of every fit."""


def wait_for_futures(futures: Collection[Any], runner: Runner) -> None:
    """Returns when all have finished or failed, unless the job is cancelled first."""
    for future in futures:
        while not future.done():
            if runner.cancelled.is_set():
                raise InterruptedError
            with contextlib.suppress(TimeoutError, distributed.TimeoutError):
                distributed.wait(future, timeout=POLL_SECONDS)


def release_futures(futures: Collection[Any]) -> None:
    """Frees them at once. The traceback of an error, or of a timeout, would keep them."""
    for future in futures:
        future.release()


def _register_block(key: str, *arguments: Any) -> _native.Block:
    _BLOCKS[key] = block = create_block(*arguments)
    return block


def _run_request(keys: dict[int, str], threads: int, request: bytes) -> list[Subtree] | None:
    """None if the scheduler has moved this task away from its blocks, as when their worker dies."""
    blocks = [(index, block) for index, key in keys.items() if (block := _BLOCKS.get(key))]
    return _native.run_request(request, blocks, threads) if len(blocks) == len(keys) else None


class ClusterExecutor(contextlib.AbstractContextManager["ClusterExecutor"]):
    def __init__(self, client: Any, chunks: list[Chunk], array: Any, runner: Runner) -> None:
        self._client, self._chunks, self._array, self._runner = client, chunks, array, runner
        self._name, self._task_count = f"nmfkit-step-{uuid.uuid4().hex}", 0
        self._actors: dict[int, Any] = {}
        self._load_counts: Counter[int] = Counter()
        self._owners: dict[int, str] = {}
        self._thread_counts: dict[str, int] = {}
        self._futures: list[Any] = []

    def __exit__(self, *exception: object) -> None:
        release_futures([*self._futures, *self._actors.values()])

    def execute(self, request: bytes) -> list[Subtree]:
        """Runs `request` once on each block, and returns the replies in block order."""
        pending, replies = set(range(len(self._chunks))), []
        while pending:
            if not self._owners:
                self._locate_blocks()
            groups: defaultdict[str, list[int]] = defaultdict(list)
            for index in sorted(pending):
                groups[self._owners[index]].append(index)
            results = self._run_tasks(groups, request)
            for indices, result in zip(groups.values(), results, strict=True):
                if result is None:
                    self._owners = {}
                else:
                    replies += result
                    pending.difference_update(indices)
        return sorted(replies)

    def _run_tasks(
        self, groups: dict[str, list[int]], request: bytes
    ) -> Sequence[list[Subtree] | None]:
        """The result of `_run_request` for each worker and its blocks."""
        if self._runner.cancelled.is_set():
            raise InterruptedError
        try:
            is_inline = len(request) <= MAX_INLINE_BYTES
            scattered = [] if is_inline else self._client.scatter([request], hash=False)
        except OSError:
            # The worker that was to hold the request has died.
            return [None] * len(groups)
        argument = scattered[0] if scattered else request
        tasks = [self._submit_task(*group, argument) for group in groups.items()]
        # Any earlier, and the scheduler would record a new task group for each request.
        release_futures(self._futures)
        self._futures = tasks + scattered
        try:
            wait_for_futures(tasks, self._runner)
            # Of several errors, this raises that of the first sample.
            for task in tasks:
                if task.status == "error":
                    task.result()
            return list(self._client.gather(tasks))
        except CancelledError as error:
            # The scattered request was lost with its worker, and some blocks may have run it.
            self._owners = {}
            raise _native.BlockLost from error

    def _submit_task(self, worker: str, indices: list[int], request: Any) -> Any:
        self._task_count += 1
        return self._client.submit(
            _run_request,
            {index: self._actors[index].key for index in indices},
            self._runner.threads or self._thread_counts[worker],
            request,
            key=(self._name, self._task_count),
            workers=[worker],
            # With a strict restriction, the task would wait forever for a worker that has died.
            allow_other_workers=True,
        )

    def _locate_blocks(self) -> None:
        """Finds the worker of each block, and loads those that no worker has."""
        if not self._actors:
            for worker, indices in self._assign_workers().items():
                self._load_blocks(indices, worker)
        while True:
            wait_for_futures(list(self._actors.values()), self._runner)
            holders = self._client.who_has(list(self._actors.values()))
            self._thread_counts = self._client.nthreads()
            self._owners = {
                index: worker
                for index, actor in self._actors.items()
                for worker in holders.get(actor.key, ())
                if worker in self._thread_counts
            }
            if not (lost := sorted(self._actors.keys() - self._owners.keys())):
                return
            limit = dask.config.get("distributed.scheduler.allowed-failures")
            for index in lost:
                if self._load_counts[index] > limit:
                    raise self._actors[index].exception() or RuntimeError(
                        f"block {index} lost its worker {self._load_counts[index]} times"
                    )
            release_futures([self._actors[index] for index in lost])
            self._load_blocks(lost, None)

    def _assign_workers(self) -> dict[str | None, list[int]]:
        """Persisted chunks stay where they are. Others go in consecutive runs, which merge best."""
        persisted = distributed.futures_of(self._array)
        wait_for_futures(persisted, self._runner)
        holders = self._client.who_has(persisted)
        slots = [name for name, count in self._client.nthreads().items() for _ in range(count)]
        groups: defaultdict[str | None, list[int]] = defaultdict(list)
        for index, chunk in enumerate(self._chunks):
            default = slots[index * len(slots) // len(self._chunks)] if slots else None
            groups[min(holders.get(chunk.arrays[0].key, ()), default=default)].append(index)
        return groups

    def _load_blocks(self, indices: Sequence[int], worker: str | None) -> None:
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        chunks = [self._chunks[index] for index in indices]
        delayed = [array for chunk in chunks for array in chunk.arrays]
        computed = iter(self._client.compute(delayed, optimize_graph=False, **placement))
        for index, (first_sample, absent, arrays) in zip(indices, chunks, strict=True):
            key = f"nmfkit-block-{uuid.uuid4().hex}"
            futures = [next(computed) for _ in arrays]
            self._actors[index] = self._client.submit(
                _register_block,
                key,
                first_sample,
                absent,
                *futures,
                key=key,
                actor=True,
                **placement,
            )
            self._load_counts[index] += 1
