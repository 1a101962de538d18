import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("grimp")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("", False),
        ("import made.first", True),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import made.first", True),
        ("def later():\n    from . import first", True),
        ("from made import NAME", True),
    ],
)
def test_the_lint_finds_every_kind_of_circle(tmp_path, text, found):
    (tmp_path / "made").mkdir()
    files = {"__init__": "from made.first import NAME", "first": "import made.last", "last": text}
    for name, code in files.items():
        (tmp_path / f"made/{name}.py").write_text(code + "\n")
    command = [sys.executable, Path(__file__).parents[1] / ".ci/circles.py", "made"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (done.returncode, "An import circle" in done.stderr) == (found, found)
