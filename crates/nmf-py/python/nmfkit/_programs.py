"""Gene programs of single cells."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import Floats, Indices, MatrixLike, to_matrix
from ._labels import Labels, get_text_columns
from ._plots import (
    compute_component_height,
    create_panels,
    draw_components,
    draw_stability,
    draw_usage_map,
)
from ._replicates import ConsensusResult, PathLike, Ranks, build_replicates, convert_scores
from ._running import RandomState, Result, create_runner, emit_warnings, validate_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class ProgramModel(Result):
    """Gene programs, with the gene selection and scaling that give their usages in other cells."""

    programs: Floats
    """Programs × all genes, in counts per million."""
    gene_names: Labels
    selected_genes: Indices
    """The overdispersed genes, which usages are fitted on."""
    _model: _native.ProgramModel = field(repr=False)

    def transform(
        self,
        counts: MatrixLike,
        *,
        gene_names: Iterable[str] | None = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """The usages of other cells' raw counts. Named genes may be in any order, or missing."""
        names = _resolve_gene_names(counts, gene_names)
        result = self._model.transform(to_matrix(counts, "counts"), names, create_runner(n_jobs))
        emit_warnings(result["notes"])
        return np.asarray(result["usages"])

    def save(self, path: PathLike) -> None:
        """Write the model as a file that `load`, `nmf transform` and the Rust crate all read."""
        self._model.save(path)


@dataclass(frozen=True, repr=False, eq=False)
class GenePrograms(ProgramModel, ConsensusResult):
    """Gene programs, their usages in each cell, and their marker genes."""

    usages: Floats
    """Cells × programs. A row sums to one, or is zero for a cell with no selected gene."""
    gene_scores: Floats
    """Programs × all genes: how far a program raises a gene, in standard deviations."""

    def top_genes(self, count: int = 20) -> list[list[Any]]:
        """Each program's `count` genes of highest score, by name if known and else by index."""
        order = np.argsort(-self.gene_scores, axis=1, kind="stable")
        order = order[:, : validate_integer("count", count)]
        names = self.gene_names
        return [[int(gene) if names is None else names[gene] for gene in row] for row in order]

    def annotate(self, cells: Any, key: str = "nmf") -> None:
        """Store the results in the AnnData that they came from.

        They go to `obsm["X_nmf"]`, `varm["nmf_programs"]` and `varm["nmf_gene_scores"]`, with `key`
        in place of "nmf".
        """
        has_same_genes = self.gene_names in (None, get_text_columns(cells))
        if cells.shape != (len(self.usages), self.programs.shape[1]) or not has_same_genes:
            raise ValueError("cells must have the cells and genes that the programs were found in")
        cells.obsm[f"X_{key}"] = self.usages
        cells.varm[f"{key}_programs"] = self.programs.T
        cells.varm[f"{key}_gene_scores"] = self.gene_scores.T

    def plot(self) -> "Figure":
        """Stability and error by rank, the clustered replicates, the top genes and the usages."""
        names = [f"Program {index}" for index in range(self.rank)]
        genes = self.gene_names or list(map(str, range(self.programs.shape[1])))
        figure, panels = create_panels(3.2, compute_component_height(self.rank, genes), 2.8)
        draw_stability(panels[0], self.rank_scores, self.rank, self.similarities)
        draw_components(panels[1], self.gene_scores, names, genes)
        draw_usage_map(panels[2], self.usages, names)
        return figure


def _resolve_gene_names(counts: MatrixLike, gene_names: Iterable[str] | None) -> Labels:
    return get_text_columns(counts) if gene_names is None else list(map(str, gene_names))


def find_gene_programs(
    counts: MatrixLike,
    rank: Ranks = None,
    *,
    n_replicates: int = 100,
    n_genes: int = 2000,
    gene_names: Iterable[str] | None = None,
    checkpoint: PathLike | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> GenePrograms:
    """Find gene programs in raw counts, cells × genes, or in an AnnData whose X holds them.

    The `n_genes` most overdispersed genes are scaled to unit variance, and their consensus gives
    the usages. `rank` and the other arguments are as in `ConsensusNMF`.
    """
    settings = {
        "replicates": build_replicates("rank", rank, n_replicates, random_state, checkpoint),
        "gene_count": validate_integer("n_genes", n_genes),
        "gene_names": _resolve_gene_names(counts, gene_names),
    }
    matrix, runner = to_matrix(counts, "counts"), create_runner(n_jobs, verbose)
    fields = convert_scores(_native.find_gene_programs(matrix, settings, runner))
    model = fields.pop("model")
    return GenePrograms(**fields, **model.describe(), _model=model)
