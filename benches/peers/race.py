"""Race nmfkit against its peers, and write a table and plots. `cargo xtask race` runs this."""

import argparse
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import counts
import factorizations
import minibatch
import papers
import separable
import timing
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info
from timing import Result, measure_peak_bandwidth, measure_peak_flops

RACES: dict[str, Callable[[], Iterator[Result]]] = {
    "dense": factorizations.race_dense,
    "sparse": factorizations.race_sparse,
    "kl": factorizations.race_sparse_kl,
    "divergences": factorizations.race_dense_divergences,
    "missing": factorizations.race_missing,
    "spa": partial(separable.race_anchors, "spa", separable.run_numpy_spa),
    "preconditioned": partial(
        separable.race_anchors, "preconditioned", separable.run_numpy_preconditioned
    ),
    "mvee": separable.race_mvee,
    "nnls": separable.race_nnls,
    "wnmf": papers.race_wnmf,
    "defaults": factorizations.race_defaults,
    "high-rank": factorizations.race_high_ranks,
    "rank": factorizations.race_rank_selection,
    "topics": factorizations.race_topics,
    "starts": factorizations.race_initializations,
    "wide": factorizations.race_shapes,
    "minibatch": minibatch.race_minibatch,
    "programs": counts.race_programs,
    "signatures": counts.race_signatures,
    "assign": counts.race_assignment,
}


def format_row(result: Result) -> str:
    fraction = "" if result.peak_fraction is None else f"{result.peak_fraction:.0%}"
    ratio = "not reached" if result.ratio is None else f"{result.ratio:.1f}×"
    times = f"{1e3 * result.nmfkit_seconds:.1f} | {1e3 * result.peer_seconds:.1f} | {ratio}"
    return f"| {result.case} | {result.peer} | {times} | {fraction} | {result.note} |"


def plot_curves(results: list[Result], path: Path) -> None:
    """Error against time: nmfkit, and each peer that came near the target."""
    figure = Figure(figsize=(2.6 * len(results), 3.2), layout="constrained")
    for axes, result in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results, strict=True
    ):
        for solver in result.solvers:
            _, seconds, errors = zip(*solver.curve, strict=True)
            color = {"nmfkit": "#0072B2", result.peer: "#D55E00"}.get(solver.name)
            label, ratios = (
                solver.name if color else None,
                [error / result.target for error in errors],
            )
            axes.plot(
                seconds,
                ratios,
                ".-" if color else "-",
                color=color or "#CCCCCC",
                label=label,
                zorder=3 if color else 1,
            )
        axes.axhline(1, color="black", linewidth=0.6)
        axes.set(
            title=result.case,
            xscale="log",
            xlabel="seconds",
            ylabel="error / target",
            ylim=(0.985, 1.25),
        )
        axes.legend(
            fontsize="small", frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.25)
        )
    figure.savefig(path, dpi=100)


def describe_machine() -> str:
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return (
        f"{os.cpu_count()} cores. The peers' BLAS runs its {blas.get('architecture')} kernel on "
        f"{blas['num_threads']} threads, at {measure_peak_flops() / 1e9:.0f} GFLOP/s in f32 and "
        f"{measure_peak_bandwidth() / 1e9:.0f} GB/s."
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="cargo xtask race", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(RACES))
    parser.add_argument("--out", type=Path, default=Path("results/race"))
    parser.add_argument(
        "--rounds", type=int, default=timing.max_round_count, help="the most rounds of timed runs"
    )
    arguments = parser.parse_args()
    timing.max_round_count = max(arguments.rounds, 1)
    if unknown := set(arguments.names) - set(RACES):
        parser.error(f"no race is called {', '.join(unknown)}; choose from {', '.join(RACES)}")
    if "NMF_DATA" not in os.environ and not set(arguments.names or RACES) <= {
        "mvee",
        "nnls",
        "rank",
        "wide",
    }:
        parser.error("set NMF_DATA to the directory of public data sets (see CONTRIBUTING.md)")
    warnings.simplefilter("ignore")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with (arguments.out / "race.md").open("w", encoding="utf-8") as report:

        def write_line(text: str) -> None:
            print(text, flush=True)
            print(text, file=report, flush=True)

        write_line(f"# The race\n\n{describe_machine()}")
        for name in arguments.names or RACES:
            write_line(f"\n## {name}\n")
            write_line(
                "| Case | Fastest peer | Ours, ms | Peer, ms | Ratio | Fraction of peak | Note |"
            )
            write_line("|---" * 7 + "|")
            results = []
            for result in RACES[name]():
                write_line(format_row(result))
                results.append(result)
            if ratios := [result.ratio for result in results if result.ratio]:
                count = f"{len(ratios)} of {len(results)}"
                write_line(f"\nGeometric mean of {count}: {geometric_mean(ratios):.1f}×")
            if all(result.solvers for result in results):
                plot_curves(results, arguments.out / f"{name}.png")
                write_line(f"\n![Error against time]({name}.png)")


if __name__ == "__main__":
    main()
