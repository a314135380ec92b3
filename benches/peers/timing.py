"""How a race is timed: each solver's time to the same quality, in interleaved runs."""

import math
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

Factors = tuple[Any, Any]

MAX_ITERATIONS = 5000
TIMEOUT_SECONDS = 12.0
"""The time limit for a solver to reach the target."""
IDLE_SECONDS = 0.1
"""The delay for the previous solver's idle threads to stop spinning."""
max_round_count = 7
"""The rounds of interleaved runs. `race.py --rounds` sets it."""


@dataclass
class TimedResult:
    """The result of a call that timed itself, in another process."""

    seconds: float
    value: Any


def time_call(call: Callable[[], object]) -> TimedResult:
    """The result of a call, and its duration."""
    start_time = time.perf_counter()
    value = call()
    if isinstance(value, TimedResult):
        return value
    return TimedResult(time.perf_counter() - start_time, value)


@dataclass
class Solver:
    """A solver with its settings."""

    name: str
    run: Callable[[int], Factors | TimedResult]
    """Initialize, and stop after this many iterations."""
    resume: Callable[[Factors, int], Factors] | None = None
    """For a stateless solver, continues from the given factors on the same trajectory."""
    growth: float = 1.15
    """The ratio of the iteration counts of consecutive points of the curve."""
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    """Iterations, seconds and error."""

    def trace_error(self, error: Callable[[Factors], float], target: float, timeout: float) -> None:
        """Trace the error until it reaches `target`, or `timeout` seconds are used."""
        iteration_count, seconds, factors = 0, 0.0, None
        while iteration_count < MAX_ITERATIONS and seconds < timeout:
            count = max(iteration_count + 1, math.ceil(iteration_count * self.growth))
            if self.resume and factors:
                result = time_call(partial(self.resume, factors, count - iteration_count))
            else:
                seconds, result = 0.0, time_call(partial(self.run, count))
            iteration_count, seconds, factors = count, seconds + result.seconds, result.value
            self.curve.append((iteration_count, seconds, error(factors)))
            if self.curve[-1][2] <= target or self.has_stalled(target):
                return

    def has_stalled(self, target: float) -> bool:
        """Whether the last doubling of the iterations closed under 2% of the gap to `target`."""
        iteration_count, _, error = self.curve[-1]
        earlier_errors = [
            point[2] for point in self.curve if 20 <= point[0] <= iteration_count // 2
        ]
        return bool(earlier_errors) and earlier_errors[-1] - error < 0.02 * (error - target)

    def find_target_point(self, target: float) -> tuple[int, float, float] | None:
        """The first point of the curve that is at the target."""
        return next((point for point in self.curve if point[2] <= target), None)


@dataclass
class Result:
    """One row of the table."""

    case: str
    peer: str
    nmfkit_seconds: float
    peer_seconds: float
    peak_fraction: float | None = None
    note: str = ""
    solvers: Sequence[Solver] = ()
    target: float = 0.0

    @property
    def ratio(self) -> float | None:
        """The speedup over the peer, or None if nmfkit does not reach the target."""
        missed_target = self.solvers and not self.solvers[0].find_target_point(self.target)
        return None if missed_target else self.peer_seconds / self.nmfkit_seconds


def time_interleaved(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The median seconds of each call, over `max_round_count` rounds, or three if they are long."""
    times: list[list[float]] = [[] for _ in calls]
    while len(times[0]) < min(3 if sum(map(sum, times)) > 3 else math.inf, max_round_count):
        for call, durations in zip(calls, times, strict=True):
            time.sleep(IDLE_SECONDS)
            durations.append(time_call(call).seconds)
    return [median(durations) for durations in times]


def run_race(
    case: str,
    solver: Solver,
    peers: Sequence[Solver],
    error: Callable[[Factors], float],
    target: float,
) -> Result:
    """Time `solver`, and the peer that reaches `target` first."""
    solver.trace_error(error, target, TIMEOUT_SECONDS)
    timeout, converged_peers = TIMEOUT_SECONDS, []
    for peer in peers:
        peer.trace_error(error, target, timeout)
        if point := peer.find_target_point(target):
            converged_peers.append((peer, point[0]))
            timeout = min(timeout, point[1])
    # Resumed runs include the overhead of each call, so the best two are timed again.
    converged_peers = sorted(converged_peers, key=lambda entry: entry[0].curve[-1][1])[:2]
    note = ""
    if not converged_peers:
        closest = min(peers, key=lambda peer: peer.curve[-1][2])
        converged_peers = [(closest, closest.curve[-1][0])]
        note = f"the peer stopped {closest.curve[-1][2] / target - 1:.2%} above the target"
    count = (solver.find_target_point(target) or solver.curve[-1])[0]
    if not solver.find_target_point(target):
        note = f"nmfkit stopped {solver.curve[-1][2] / target - 1:.2%} above the target"
    calls = [partial(each.run, n) for each, n in [(solver, count), *converged_peers]]
    seconds, *others = time_interleaved(calls)
    peer, peer_count = converged_peers[int(np.argmin(others))]
    note = note or f"{count} and {peer_count} iterations"
    return Result(case, peer.name, seconds, min(others), None, note, [solver, *peers], target)


def compare_calls(
    case: str, peer: str, call: Callable[[], object], peer_call: Callable[[], object]
) -> Result:
    """Time two calls that give the same answer."""
    nmfkit_seconds, peer_seconds = time_interleaved([call, peer_call])
    return Result(case, peer, nmfkit_seconds, peer_seconds)


def measure_min_time(call: Callable[[], object], repeats: int = 5) -> float:
    """The minimum duration of a call, in seconds."""
    return min(time_call(call).seconds for _ in range(repeats))


@cache
def measure_peak_flops() -> float:
    """The f32 operations a second of a large matrix product."""
    a = np.ones((2048, 2048), np.float32)
    return 2 * 2048**3 / measure_min_time(lambda: a @ a)


@cache
def measure_peak_bandwidth() -> float:
    """The bytes a second of a large matrix-vector product."""
    a = np.ones((100_000, 1000), np.float32)
    return a.nbytes / measure_min_time(lambda: a @ a[0])


def measure_command(command: list[str]) -> tuple[float, float]:
    """The duration in seconds, and the peak anonymous memory in MB."""
    start_time, heap = time.perf_counter(), 0
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
            heap = max([heap, *map(int, re.findall(r"RssAnon:\s+(\d+)", status))])
            time.sleep(0.002)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start_time, heap * 1024 / 1e6
