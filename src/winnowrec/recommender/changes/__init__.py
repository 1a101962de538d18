"""Changes to a fitted model that need no training."""
