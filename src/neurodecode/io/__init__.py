"""From files to trials, tables and similarity matrices."""

from neurodecode.io._betas import read_betas
from neurodecode.io._bids import read_bids
from neurodecode.io._epochs import read_epochs
from neurodecode.io._fmri import read_fmri
from neurodecode.io._matlab import read_mitchell, read_passact
from neurodecode.io._results import read_result
from neurodecode.io._similarity import from_rsatoolbox, read_similarity, to_rsatoolbox
from neurodecode.io._tables import read_table, split_by_rating

__all__ = [
    "from_rsatoolbox",
    "read_betas",
    "read_bids",
    "read_epochs",
    "read_fmri",
    "read_mitchell",
    "read_passact",
    "read_result",
    "read_similarity",
    "read_table",
    "split_by_rating",
    "to_rsatoolbox",
]
