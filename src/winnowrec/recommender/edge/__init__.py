"""Where ids, tables and dicts become positions, and lists become tables."""
