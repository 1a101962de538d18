"""Which rows and accounts of the user's tables look like noise or abuse, and why."""

from winnowrec.auditing.folder import check_folder
from winnowrec.auditing.result import Audit, audit
from winnowrec.auditing.summary import Summary, TableSummary
from winnowrec.auditing.trial import CleaningEffect

__all__ = ["Audit", "CleaningEffect", "Summary", "TableSummary", "audit", "check_folder"]
