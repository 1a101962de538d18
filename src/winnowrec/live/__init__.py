"""A fitted model that follows events as they come."""

from winnowrec.live.model import Live

__all__ = ["Live"]
