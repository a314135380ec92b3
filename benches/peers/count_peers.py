"""Runs one of cNMF and SigProfiler, in the environment of `count-requirements.txt`.

    python count_peers.py JOB DIRECTORY ARGUMENT...

It prints the seconds that the job took, without its imports, as its last line.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path


def prepare_cnmf(directory: Path, counts: str, rank: str, replicates: str) -> Callable[[], None]:
    """The steps of cNMF's PBMC tutorial, with a worker for each core and no figures."""
    import anndata
    import scanpy
    from cnmf import cNMF

    # The PBMC file has such names, and cNMF writes them again.
    anndata.settings.allow_write_nullable_strings = True

    def run() -> None:
        cells = scanpy.read_h5ad(counts)
        scanpy.pp.filter_genes(cells, min_cells=3)
        cells.write_h5ad(directory / "counts.h5ad")
        job = cNMF(output_dir=str(directory), name="run")
        job.prepare(str(directory / "counts.h5ad"), [int(rank)], int(replicates), seed=14)
        job.factorize_multi_process(os.cpu_count())
        job.combine()
        job.consensus(int(rank), density_threshold=0.5, show_clustering=False, build_ref=False)

    return run


def prepare_extractor(directory: Path, catalog: str, replicates: str) -> Callable[[], None]:
    from SigProfilerExtractor import sigpro

    def run() -> None:
        sigpro.sigProfilerExtractor(
            "matrix",
            str(directory),
            catalog,
            maximum_signatures=10,
            nmf_replicates=int(replicates),
            stop_after_extraction=True,
            make_decomposition_plots=False,
        )

    return run


def prepare_assignment(directory: Path, catalog: str, reference: str) -> Callable[[], None]:
    from SigProfilerAssignment import Analyzer

    def run() -> None:
        Analyzer.cosmic_fit(
            catalog,
            str(directory),
            signature_database=reference,
            make_plots=False,
            export_probabilities=False,
        )

    return run


JOBS: dict[str, Callable[..., Callable[[], None]]] = {
    "cnmf": prepare_cnmf,
    "extractor": prepare_extractor,
    "assignment": prepare_assignment,
}

if __name__ == "__main__":
    run_job = JOBS[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    start_time = time.perf_counter()
    run_job()
    print(f"\n{time.perf_counter() - start_time}")
