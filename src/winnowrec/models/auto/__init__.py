"""The default model: it fits several members and blends them on validation rows."""
