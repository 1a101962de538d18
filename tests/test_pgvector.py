"""The docs' recipe on a real PostgreSQL with pgvector. Each session is rolled back."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import winnowrec as wr

URL = os.environ.get("WINNOWREC_TEST_POSTGRES")
PAGE = (Path(__file__).parents[1] / "docs/how-to/export.md").read_text(encoding="utf-8")
pytestmark = pytest.mark.skipif(not URL, reason="WINNOWREC_TEST_POSTGRES names no database")


def psql(script, **values):
    flags = [f"--set={name}={value}" for name, value in values.items()]
    apart = "BEGIN; CREATE SCHEMA winnowrec_test; SET search_path = winnowrec_test, public;\n"
    command = ["psql", URL, "-XqAt", "--set=ON_ERROR_STOP=1", *flags]
    return subprocess.run(command, input=apart + script, capture_output=True, text=True)


def test_the_recipe_fetches_the_models_best_items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = wr.BPR(dim=16, epochs=3, validation=0).fit(wr.synthetic(1000, 2000, 30_000, 10).events)
    model.save("shop.winnow")
    model.export("vectors")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.S):
        exec(block, names)
    load, search = re.findall(r"```sql\n(.*?)```", PAGE, re.S)
    load += "SET enable_seqscan = off;\n"  # as for a table that is too large to scan
    user = names["users"].iloc[0]
    dimension = json.loads(Path("vectors/export.json").read_text())["dimension"]
    values = {"dimension": dimension, "user_vector": user["vector"].tolist()}
    done = psql(load + search, **values)
    assert len(found := done.stdout.split()) == 500, done.stderr
    assert np.isin(model.recommend([user["user"]])["item"].astype(str), found).sum() >= 9
    assert len(psql(load + search.partition("\n")[2], **values).stdout.split()) == 40


@pytest.mark.parametrize(
    ("entries", "refusal"),
    [(range(1, 1001), ""), (range(3), "out of bounds"), (range(1, 1002), "more than 1000")],
)
def test_the_stated_limits_of_sparse_vectors(entries, refusal):
    done = psql(
        """CREATE EXTENSION IF NOT EXISTS vector;
        CREATE TABLE sparse (terms sparsevec(2000));
        CREATE INDEX ON sparse USING hnsw (terms sparsevec_ip_ops);
        INSERT INTO sparse VALUES (:'terms');""",
        terms="{" + ",".join(f"{at}:1" for at in entries) + "}/2000",
    )
    assert bool(done.returncode) == bool(refusal) and refusal in done.stderr
