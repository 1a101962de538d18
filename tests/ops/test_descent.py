import subprocess
import sys

import torch

from winnowrec.ops.descent import minimise


def test_it_takes_the_steps_of_adamw_with_a_falling_rate():
    target = torch.randn(4, 3, generator=torch.Generator().manual_seed(0))
    ours, theirs = (torch.ones(3, 4, requires_grad=True) for _ in range(2))

    def loss(weights):
        return (weights.T - target).abs().pow(3).sum()

    minimise(lambda: loss(ours), [ours], 30, 0.1, decay=0.05, project=lambda: ours.clamp_(min=0))
    optimiser = torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, 30)
    for _ in range(30):
        optimiser.zero_grad()
        loss(theirs).backward()
        optimiser.step()
        schedule.step()
        theirs.data.clamp_(min=0)
    torch.testing.assert_close(ours, theirs)
    assert (ours == 0).any() and loss(ours) < loss(torch.ones(3, 4)) / 2


def test_it_does_not_import_the_compiler():
    code = (
        "import sys, torch; from winnowrec.ops.descent import minimise;"
        "x = torch.ones(1, requires_grad=True); minimise(x.sum, [x], 2, 0.1);"
        "assert x < 1 and 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
