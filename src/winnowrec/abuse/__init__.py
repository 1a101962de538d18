"""Finding accounts that are not genuine, and capping the bursts that may be honest."""

from winnowrec.abuse.assessment import assess
from winnowrec.abuse.caps import capped
from winnowrec.abuse.result import Abuse, Group

__all__ = ["Abuse", "Group", "assess", "capped"]
