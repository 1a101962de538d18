"""Replacing the served model only by a sound one, and bringing back the one before."""

from winnowrec.releasing.checks import Check
from winnowrec.releasing.switching import Promotion, promote, rollback

__all__ = ["Check", "Promotion", "promote", "rollback"]
