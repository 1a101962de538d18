"""What every package uses: errors, files, memory, sparse helpers, metrics and HTML."""
