import subprocess
import sys
from html.parser import HTMLParser

import matplotlib as mpl
import pytest

from winnowrec.core import charts
from winnowrec.core.charts import Bars, Dot, Line

TEXT = '</svg><b>$\\x$ &"書'
CHARTS = {
    "line": lambda: charts.line_chart(TEXT, TEXT, [Line(TEXT, 9, [Dot(1, 2, 1)])], {1: TEXT}),
    "interval": lambda: charts.interval_chart(TEXT, TEXT, [(TEXT, 0, 2, 1, 3), (TEXT, 1, 0, 0, 0)]),
    "bar": lambda: charts.bar_chart(TEXT, TEXT, [TEXT], [Bars(TEXT, 0, [3])]),
    "histogram": lambda: charts.histogram(TEXT, TEXT, [0, 1], [Bars(TEXT, 0, [3])], {0: TEXT}),
    "box": lambda: charts.box_chart(TEXT, dict.fromkeys([TEXT, "b"], (1, 2, 3, 4, 5))),
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", CHARTS)
def test_text_stays_text_and_nothing_is_loaded(kind):
    html = CHARTS[kind]()
    page = Page(html)
    assert page.texts.count(TEXT) == (2 if kind == "box" else 4)
    assert "b" not in page.tags
    assert "http" not in html


def test_the_callers_matplotlib_settings_neither_matter_nor_change():
    plain = CHARTS["line"]()
    with mpl.rc_context({"text.usetex": True, "font.size": 30}):
        assert CHARTS["line"]() == plain
        assert mpl.rcParams["font.size"] == 30


def test_lines_without_values_give_no_chart():
    assert not charts.line_chart("t", "x", [Line("a", 0, [Dot(1, float("nan"))])])


def test_matplotlib_is_imported_late():
    code = "import sys, winnowrec.core.charts; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
