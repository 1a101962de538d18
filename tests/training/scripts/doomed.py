"""`doomed.py SIGNAL N ARGUMENTS...` is the command, whose last process signals itself when it
is about to train its N-th epoch."""

import itertools
import os
import signal
import sys

from winnowrec.cli.main import main
from winnowrec.ops.shards import process_count
from winnowrec.training.loop.trainer import Trainer

fate, last = signal.Signals[sys.argv.pop(1)], int(sys.argv.pop(1))
epochs, train_epoch = itertools.count(1), Trainer._epoch


def doomed_epoch(trainer, epoch):
    if next(epochs) == last and trainer.shard.rank == process_count() - 1:
        os.kill(os.getpid(), fate)
    return train_epoch(trainer, epoch)


Trainer._epoch = doomed_epoch
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it off
main()
