"""Fast non-negative matrix factorization. Rows are samples, and X ≈ W @ H.

`NMF`, `MiniBatchNMF` and `non_negative_factorization` replace scikit-learn's, and `ConsensusNMF`
keeps what recurs in many fits. `unmix`, `restore`, `topics`, `find_gene_programs` and
`extract_signatures` each do a whole job.
"""

from ._consensus import ConsensusNMF
from ._containers import LabeledMatrix
from ._estimator import NMF
from ._function import non_negative_factorization
from ._load import load
from ._minibatch import MiniBatchNMF
from ._native import VERSION, Bound
from ._nnls import nnls
from ._programs import GenePrograms, ProgramModel, find_gene_programs
from ._rank import RankSelection, select_rank
from ._read import read_matrix
from ._restore import Restored, restore
from ._separable import Anchors, Bounds, Ellipsoid, anchors, bounds, mvee
from ._signatures import (
    Assignment,
    Matches,
    Signatures,
    assign_components,
    extract_signatures,
    match_components,
)
from ._topics import TopicModel, Topics, topics
from ._unmix import AbundanceMaps, LibraryMatch, Trust, Unmixed, UnmixModel, unmix

__version__ = VERSION
__all__ = [
    "NMF",
    "AbundanceMaps",
    "Anchors",
    "Assignment",
    "Bound",
    "Bounds",
    "ConsensusNMF",
    "Ellipsoid",
    "GenePrograms",
    "LabeledMatrix",
    "LibraryMatch",
    "Matches",
    "MiniBatchNMF",
    "ProgramModel",
    "RankSelection",
    "Restored",
    "Signatures",
    "TopicModel",
    "Topics",
    "Trust",
    "UnmixModel",
    "Unmixed",
    "anchors",
    "assign_components",
    "bounds",
    "extract_signatures",
    "find_gene_programs",
    "load",
    "match_components",
    "mvee",
    "nnls",
    "non_negative_factorization",
    "read_matrix",
    "restore",
    "select_rank",
    "topics",
    "unmix",
]
