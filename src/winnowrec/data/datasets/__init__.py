"""Public data sets, made-up data and injected noise."""
