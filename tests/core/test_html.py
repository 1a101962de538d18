from winnowrec.core.html import small_table


def test_a_small_table_formats_numbers_and_escapes_text():
    html = small_table("<i>", {"<b>": "<u>", "rows": 1200, "score": 0.123456})
    assert not any(tag in html for tag in ("<i>", "<b>", "<u>"))
    assert all(text in html for text in ("&lt;u&gt;", "<td>1,200</td>", "<td>0.1235</td>"))
