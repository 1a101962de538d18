"""Closed-form item-to-item models, solved and stored without an item-by-item matrix."""
