"""Fitting on the past and scoring on what followed, over several periods."""

from winnowrec.backtesting.result import Backtest
from winnowrec.backtesting.runner import backtest

__all__ = ["Backtest", "backtest"]
