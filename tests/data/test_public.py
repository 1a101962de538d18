import hashlib
import io
import json
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from winnowrec.core.errors import DataError
from winnowrec.data import CATALOGUE, load_folder, load_public

RATINGS = "".join(f"{u} {i} 4\n" for u in range(5) for i in range(4)).encode()


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """`mirror(name, *contents)` serves made-up files on loopback in place of a data set's."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

        def log_message(self, *_):
            pass

    def serve(name, *contents):
        served = dict(zip((address for address, _ in CATALOGUE[name].files), contents, strict=True))
        files.update({"/" + address: content for address, content in served.items()})
        sums = tuple((a, hashlib.sha256(content).hexdigest()) for a, content in served.items())
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], files=sums))
        return files

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("WINNOWREC_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("WINNOWREC_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield serve
        server.shutdown()


def test_douban_book_ids_are_aligned_and_the_cache_is_used(mirror):
    files = mirror("douban-book", b"0 0 1\r\n1 1\r\n", b"1 0\r\n", b"1 2\n2 1\n")
    load_public("douban-book")
    files.clear()
    train, test, _, _ = load_public("douban-book")
    assert train.users.labels.tolist() == ["1", "2"]
    assert (len(train.ties), test.to_frame().to_numpy().tolist()) == (1, [["2", "1"]])


def test_a_zipped_set(mirror):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("douban/ratings.txt", RATINGS)
        archive.writestr("douban/trusts.txt", "0 1 1\n1 0 1\n")
    mirror("douban-movie", packed.getvalue())
    train, test, _, _ = load_public("douban-movie")
    assert (len(train), len(test), len(train.ties), train.directed) == (16, 4, 2, True)


def test_a_wrong_or_missing_download_is_refused(mirror, tmp_path):
    files = mirror("ml-100k", RATINGS)
    files.update(dict.fromkeys(files, b"1 2\n"))
    with pytest.raises(DataError, match="SHA256"):
        load_public("ml-100k")
    files.clear()
    with pytest.raises(DataError, match="404"):
        load_public("ml-100k")
    assert not list((tmp_path / "cache" / "ml-100k").iterdir())


def test_datasets_command(mirror, cli, tmp_path):
    assert all(name in cli("datasets").out for name in CATALOGUE)
    refused = cli("datasets", "yelp")
    assert refused.status == 2 and "no download address" in refused.err
    mirror("filmtrust", RATINGS, b"0 1 1\n1 9 1\n")
    result = cli("datasets", "filmtrust", "--out", tmp_path / "out")
    assert "IJCAI 2013" in result.out and "--directed" in result.out
    train, test = load_folder(tmp_path / "out", directed=True)
    public = load_public("filmtrust")
    assert train.fingerprint() == public.train.fingerprint()
    assert test.to_frame().equals(public.test.to_frame())


def test_folders(tmp_path):
    with pytest.raises(DataError, match="train and test"):
        load_folder(tmp_path)
    (tmp_path / "ratings.txt").write_bytes(RATINGS)
    assert [len(part) for part in load_folder(tmp_path)] == [16, 4]
    for name, content in {
        "train": "1 1\n1 2\n",
        "valid": "2 1\n",
        "test": "2 1\n2 2\n3 9\n",
    }.items():
        (tmp_path / f"{name}.txt").write_text(content)
    train, test = load_folder(tmp_path)
    assert (len(train), test.report.events.also_in_train) == (3, 1)
    assert test.to_frame().to_numpy().tolist() == [["2", "2"], ["3", "9"]]


def test_inspect_command(cli, tmp_path):
    events, ties = tmp_path / "e.csv", tmp_path / "s.csv"
    events.write_text("member,isbn,stars\nu1,a,5\nu1,a,4\nu1,b,1\nu2,a,3\n")
    ties.write_text("follower,followee\nu1,u2\nu2,u1\n")
    refused = cli("inspect", events)
    assert refused.status == 2 and "--user-col and --item-col" in refused.err
    flags = ["--social", ties, "--user-col", "member", "--item-col", "isbn", "--min-rating", 2]
    facts = json.loads(cli("inspect", events, *flags, "--directed", "--json").out)
    assert [facts[key] for key in ("users", "items", "interactions", "ties")] == [2, 2, 2, 2]
    assert (facts["events"]["repeat"], facts["events"]["below_min_rating"]) == (1, 1)
    assert "rating = 'stars'" in cli("inspect", events, *flags).out
