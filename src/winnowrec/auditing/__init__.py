"""Which rows of the user's tables look like noise, and why."""

from winnowrec.auditing.result import Audit, audit, check_folder
from winnowrec.auditing.summary import Summary, TableSummary
from winnowrec.auditing.trial import CleaningEffect

__all__ = ["Audit", "CleaningEffect", "Summary", "TableSummary", "audit", "check_folder"]
