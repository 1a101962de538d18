"""What every package uses: errors, files, memory, sparse helpers, metrics and HTML."""

from winnowrec.core.openmp import limit_spinning

limit_spinning()  # Any import from winnowrec comes here before it reaches torch.
