"""What every package uses: errors, files, memory, sparse helpers, metrics and HTML."""

import os

# PyTorch's idle threads spin for milliseconds by default, and starve each other when another
# program needs a core. OpenMP reads this when torch is imported, which winnowrec does only later.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
