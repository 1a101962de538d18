import pytest
from hypothesis import given
from hypothesis import strategies as st

import winnowrec as wr
from winnowrec.settings import config_names, gather_settings, parse_settings, read_config


def test_values_get_their_types():
    texts = ["a=64", " b = 1e-3 ", "c=true", "d=none", "e=None", "f=cuda:0", "g=[1, 2]", "h=x=y"]
    wanted = [64, 0.001, True, "none", None, "cuda:0", [1, 2], "x=y"]
    assert parse_settings(texts) == dict(zip("abcdefgh", wanted, strict=True))
    assert parse_settings(["a=1\nb=2"]) == {"a": "1\nb=2"}


def test_pythons_spellings_reach_the_model():
    model = wr.LightGCN(**parse_settings(["layer_zero=False", "learning_rate=.5", "epochs=None"]))
    assert (model.layer_zero, model.learning_rate, model.epochs) == (False, 0.5, None)


@given(st.integers() | st.floats(allow_nan=False))
def test_numbers_come_back_exactly(number):
    assert parse_settings([f"x={number!r}"]) == {"x": number}


@pytest.mark.parametrize("text", ["dim", "dim=", "=4", ""])
def test_an_assignment_needs_both_sides(text):
    with pytest.raises(wr.SettingsError, match="KEY=VALUE"):
        parse_settings([text])


def test_flags_beat_assignments_which_beat_a_file_from_windows(tmp_path):
    path = tmp_path / "my.toml"
    path.write_bytes('\ufeffmodel = "bpr"\r\nseed = 1 # é\r\ndim = 1\r\nepochs = 1\r\n'.encode())
    settings = gather_settings(path, ["seed=2", "dim=2"], seed=0, dim=None)
    assert settings == {"model": "bpr", "seed": 0, "dim": 2, "epochs": 1}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dim = 4\nmodel = dcdsr", "not valid TOML.*line 2"),
        (b"[dcdsr]\ndim = 4", r"table \[dcdsr\]"),
        (b"# nothing", "is empty"),
        (b"model = 3", "one name"),
        ("dim = 4".encode("utf-16"), "not UTF-8"),
        (b"#" * (2**20 + 1), "limit of 1 MiB"),
    ],
    ids=["syntax", "table", "empty", "model", "encoding", "size"],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "my.toml").write_bytes(content)
    with pytest.raises(wr.WinnowError, match=f"my.toml.*{message}"):
        read_config(tmp_path / "my.toml")


def test_every_shipped_config_makes_a_model():
    papers = {"dcdsr-douban-book", "dcdsr-douban-movie", "dcdsr-yelp", "rocse-paper"}
    assert papers <= set(config_names())
    for name in config_names():
        settings = read_config(name)
        assert settings.pop("ratings") == "likes"
        assert name.startswith(wr.model(settings.pop("model"), **settings).name)
    with pytest.raises(wr.SettingsError, match="Did you mean dcdsr-yelp"):
        read_config("dcdsr_yelp")
