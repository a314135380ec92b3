"""The races against cNMF and SigProfiler: whole jobs, from a file to their results."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any

import anndata
import numpy as np
import pandas as pd
from cells import PROGRAM_COUNT, count_recovered, simulate_cells
from timing import Result

import nmfkit

HERE = Path(__file__).parent
REPLICATE_COUNT = 100
EXTRACTOR_REPLICATE_COUNT = 10
"""SigProfilerExtractor takes seconds for each fit, so both sides run this many."""


@cache
def get_peer_python() -> str:
    """The peers pin other versions than the rest do, so they have an environment of their own."""
    if python := os.environ.get("NMF_PEER_PYTHON"):
        return python
    environment = Path(sys.prefix).with_name("race-counts")
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    python = str(environment / Path(sys.executable).relative_to(sys.prefix))
    install = ["-m", "pip", "install", "--quiet", "-r", str(HERE / "count-requirements.txt")]
    subprocess.run([python, *install], check=True)
    return python


def race_job(run: Callable[[], Any], *peer_arguments: object) -> tuple[Any, float, float]:
    """Our result, our median seconds over runs before and after the peer's, and the peer's."""
    durations = []

    def run_timed() -> Any:
        start_time = time.perf_counter()
        result = run()
        durations.append(time.perf_counter() - start_time)
        return result

    for _ in range(2):
        run_timed()
    # Each peer starts a process for each core, whose own threads would only compete.
    variables = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [get_peer_python(), str(HERE / "count_peers.py"), *map(str, peer_arguments)]
    output = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True).stdout
    return run_timed(), median(durations), float(output.split()[-1])


def find_programs(path: Path, rank: int) -> Any:
    return nmfkit.find_gene_programs(anndata.read_h5ad(path), rank, n_replicates=REPLICATE_COUNT)


def read_cnmf_table(directory: Path, name: str) -> Any:
    return pd.read_csv(next(directory.glob(f"run/run.{name}.*.txt")), sep="\t", index_col=0)


def race_programs() -> Iterator[Result]:
    data = Path(os.environ["NMF_DATA"]) / "counts"
    with tempfile.TemporaryDirectory() as name:
        directory, path = Path(name), data / "pbmc3k_raw.h5ad"
        ours = partial(find_programs, path, 7)
        result, seconds, peer_seconds = race_job(ours, "cnmf", name, path, 7, REPLICATE_COUNT)
        published = pd.read_csv(data / "cnmf_pbmc3k_k7_top20_genes.tsv", sep="\t")
        scores = read_cnmf_table(directory, "gene_spectra_score")
        shared = [
            sum(max(published[column].isin(genes).sum() for genes in top) for column in published)
            for top in (
                result.top_genes(20),
                [row.nlargest(20).index for _, row in scores.iterrows()],
            )
        ]
        note = f"{shared[0]} and {shared[1]} of 140 published genes"
        yield Result("PBMC 3k, 7 programs", "cNMF", seconds, peer_seconds, note=note)
    with tempfile.TemporaryDirectory() as name:
        directory, path = Path(name), Path(name) / "simulated.h5ad"
        simulation = simulate_cells(100, 6000, 6000, depth_spread=0.6)
        anndata.AnnData(simulation.counts).write_h5ad(path)
        ours, arguments = (
            partial(find_programs, path, PROGRAM_COUNT),
            (PROGRAM_COUNT, REPLICATE_COUNT),
        )
        result, seconds, peer_seconds = race_job(ours, "cnmf", name, path, *arguments)
        usages = read_cnmf_table(directory, "usages")
        normalized = usages.div(usages.sum(axis=1), axis=0)
        counts = [count_recovered(simulation, found) for found in (result.usages, normalized)]
        note = f"{counts[0]} and {counts[1]} of {PROGRAM_COUNT} programs"
        yield Result("6,000 simulated cells", "cNMF", seconds, peer_seconds, note=note)


def race_signatures() -> Iterator[Result]:
    path = Path(os.environ["NMF_DATA"]) / "mutations/brca21_sbs96.txt"

    def extract() -> Any:
        catalog = pd.read_csv(path, sep="\t", index_col=0)
        return nmfkit.extract_signatures(
            catalog, range(1, 11), n_replicates=EXTRACTOR_REPLICATE_COUNT
        )

    with tempfile.TemporaryDirectory() as name:
        arguments = ("extractor", name, path, EXTRACTOR_REPLICATE_COUNT)
        result, seconds, peer_seconds = race_job(extract, *arguments)
        ranks = pd.read_csv(Path(name) / "SBS96/All_solutions_stat.csv", dtype=str)["Signatures"]
        note = f"ranks {result.rank} and {ranks[ranks.str.endswith('*')].item().rstrip('*')}"
    yield Result("brca21, ranks 1 to 10", "SigProfilerExtractor", seconds, peer_seconds, note=note)


def score_exposures(found: Any, expected: Any) -> str:
    found, expected = found.align(expected, fill_value=0)
    true_count = ((found > 0) & (expected > 0)).to_numpy().sum()
    f1 = 2 * true_count / (np.count_nonzero(found) + np.count_nonzero(expected))
    error = ((found - expected).abs().sum(axis=1) / expected.sum(axis=1)).mean()
    return f"F1 {f1:.3f}, error {error:.3f}"


def race_assignment() -> Iterator[Result]:
    data = Path(os.environ["NMF_DATA"]) / "mutations/syn.attribution"
    expected = pd.read_csv(data / "exposures.csv", index_col=0).T
    with tempfile.TemporaryDirectory() as name:
        paths = [Path(name) / "catalog.txt", Path(name) / "sigs.txt"]
        for path in paths:
            table = pd.read_csv(data / f"{path.stem}.csv", index_col=[0, 1])
            table.index = [f"{bases[0]}[{change}]{bases[2]}" for change, bases in table.index]
            table.sort_index().rename_axis("MutationType").to_csv(path, sep="\t")

        def assign() -> Any:
            catalog, reference = (pd.read_csv(path, sep="\t", index_col=0) for path in paths)
            exposures = nmfkit.assign_components(catalog, reference).exposures
            return pd.DataFrame(exposures, catalog.columns, reference.columns)

        result, seconds, peer_seconds = race_job(assign, "assignment", name, *paths)
        activities = (
            Path(name) / "Assignment_Solution/Activities/Assignment_Solution_Activities.txt"
        )
        peer_result = pd.read_csv(activities, sep="\t", index_col=0)
    note = f"{score_exposures(result, expected)}; the peer {score_exposures(peer_result, expected)}"
    yield Result("syn.attribution", "SigProfilerAssignment", seconds, peer_seconds, note=note)
