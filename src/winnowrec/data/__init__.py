"""Tables to a `Dataset`: readers, ids, splits, injected noise, and made-up and public data."""

from winnowrec.data.dataset import Dataset
from winnowrec.data.datasets.generator import Synthetic, synthetic
from winnowrec.data.datasets.noise import NOISE_KINDS, Noisy, inject_noise
from winnowrec.data.datasets.public import CATALOGUE, PublicData, load_folder, load_public
from winnowrec.data.edges import Edges
from winnowrec.data.ids import Ids, id_text
from winnowrec.data.interactions import Interactions, Role
from winnowrec.data.io.reading import Rows, read_ids, read_pairs, read_rows
from winnowrec.data.io.writing import table_format, write_table
from winnowrec.data.report import Fate, Report, RowFates, TableReport
from winnowrec.data.splits import holdout_mask
from winnowrec.data.values import event_columns

__all__ = [
    "CATALOGUE",
    "NOISE_KINDS",
    "Dataset",
    "Edges",
    "Fate",
    "Ids",
    "Interactions",
    "Noisy",
    "PublicData",
    "Report",
    "Role",
    "RowFates",
    "Rows",
    "Synthetic",
    "TableReport",
    "event_columns",
    "holdout_mask",
    "id_text",
    "inject_noise",
    "load_folder",
    "load_public",
    "read_ids",
    "read_pairs",
    "read_rows",
    "synthetic",
    "table_format",
    "write_table",
]
