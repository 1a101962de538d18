"""Tables of text as Markdown and as LaTeX. No cell can become markup in either."""

import re
from typing import NamedTuple


class Strong(str):
    """A cell to be set in bold."""


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[str]]
    labels: int = 1
    """How many columns, from the left, hold words. The rest hold numbers."""


class Section(NamedTuple):
    title: str
    note: str
    tables: list[Table]


_MARKDOWN = re.compile(r"[\\`*\[\]<>|&#~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # special after \\, or in ligatures
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
    }
)


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _markdown(text: str) -> str:
    plain = _MARKDOWN.sub(r"\\\g<0>", _one_line(text))
    return f"**{plain}**" if isinstance(text, Strong) else plain


def _latex(text: str) -> str:
    plain = _one_line(text).translate(_LATEX)
    return rf"\textbf{{{plain}}}" if isinstance(text, Strong) else plain


def markdown(title: str, sections: list[Section]) -> str:
    blocks = [f"# {_markdown(title)}"]
    for section in sections:
        blocks += [f"## {_markdown(section.title)}", _markdown(section.note)]
        for table in section.tables:
            head, *body = ([*map(_markdown, row)] for row in [table.columns, *table.rows])
            rule = ["---" if at < table.labels else "---:" for at in range(len(head))]
            lines = (f"| {' | '.join(row)} |" for row in [head, rule, *body])
            blocks += [f"### {_markdown(table.title)}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"


def latex(sections: list[Section]) -> str:
    lines = [r"% For \input in a document that has \usepackage{booktabs}."]
    for section in sections:
        lines.append("")
        for table in section.tables:
            head, *body = (
                " & ".join(map(_latex, r)) + r" \\" for r in [table.columns, *table.rows]
            )
            alignment = "l" * table.labels + "r" * (len(table.columns) - table.labels)
            lines += [
                r"\begin{table}[htbp]\centering",
                rf"\caption{{{_latex(f'{section.title}: {table.title}. {section.note}')}}}",
                rf"\begin{{tabular}}{{{alignment}}}",
                *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
                r"\end{tabular}",
                r"\end{table}",
            ]
    return "\n".join(lines) + "\n"
