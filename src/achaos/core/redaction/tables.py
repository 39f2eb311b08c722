"""Secrets that a heading names: a column of a table or of an INSERT, or a Kubernetes Secret's data."""

import re
from collections.abc import Iterator

from achaos.core.redaction import literals
from achaos.core.redaction.secret_names import Hint, hint_of

Span = tuple[int, int]

_NAME = r"(?i:pass(?:w(?:or)?d)?|secret|token|(?:api|access|secret|private)[ _]?key)(?i:_?hash)?"
_BREAK = r"(?:\r?\n|(?:\\+r)?\\+n)"
_BAR = r"(?:\||\?|\xe2\x94|\\+u2502)"  # a box's too, in each way that it is spelled
_AFTER_A_HEADING = (
    r"[\"`\\]*(?:, ?[\w\"`\\]+)*\)(?:\s|\\+n)*(?i:values|from stdin)",
    rf"(?:\\*\")?(?:\\+t|\t|[,;](?:\\*\")?\w|  +[A-Za-z]| +{_BAR})",
    rf"(?:\\*\")? *{_BREAK}(?: ?[-=]{{2}}|(?:\\*\")?\w[\w.@ \\\"-]*(?:[,;\t|]\S|\\+t|  \w))",
)
CANDIDATES = (
    r"kind: Secret\b",
    rf"{_NAME}(?:{'|'.join(_AFTER_A_HEADING)})",
    r"(?i:key) *\|(?: *[\w ]+\|)*(?:[\r\n]|\\+[nr])|KEY  +[A-Z]",
)

_NEAR = 400
_DATA_NEAR = 2000
_HEADING = re.compile(r"""\s*["`]?([\w -]{0,40}?)["`]?\s*""")
_MARKS = "|\u2502\t,;"
_SEPARATOR = re.compile(f"[{_MARKS}]")
_CELLS = {
    mark: re.compile(rf'(?:^|(?<=[{mark}])) *+(?:"([^"]*)"|`([^`]*)`|((?: *+[^{mark} ])*+)) *+(?=[{mark}]|$)')
    for mark in _MARKS
}
_ALIGNED = re.compile(r"(\S++(?: \S++)*+)")  # cells with two spaces or more between them
_RULER = re.compile(r"[-+=|: \u2500-\u257f]*+")
_COPY = re.compile(r"\) FROM stdin;")
_LINE = re.compile(r"\r?\n([^\r\n]{1,2000})")
_VALUES = re.compile(r"\)\s{0,20}values", re.IGNORECASE)
_SQL_VALUE = r"'(?:[^'\n]|''){0,1000}+'|[\w.?$%:-]{1,40}+(?:\(\))?"
_ROW = re.compile(rf"[\s,]{{0,20}}\(((?:\s{{0,20}}(?:{_SQL_VALUE})\s{{0,20}},?){{1,60}}+)\)")
_SQL_VALUES = re.compile(_SQL_VALUE)
_DATA = re.compile(r"^( {0,20})(?:data|stringData):\r?\n((?:\1 .*\n?)++)", re.MULTILINE)
_ENTRY = re.compile(r"""^ +[\w.-]+: +["']?([^\s"'|>][^\r\n"']*)""", re.MULTILINE)


def in_columns(text: str, start: int, end: int, hint: Hint) -> list[Span]:
    """Below the heading between `start` and `end`, if it is one."""
    cells = _inserted(text, start, end) or _below(text, start, end)
    return [cell for cell in cells if literals.is_secret_literal(text[slice(*cell)], text[start:end], hint)]


def _inserted(text: str, start: int, end: int) -> list[Span]:
    closing = text.find(")", end, end + _NEAR)
    if closing < 0 or not (values := _VALUES.match(text, closing) or _COPY.match(text, closing)):
        return []
    column = text[max(0, start - _NEAR) : start].rpartition("(")[2].count(",")
    if values.re is _COPY:
        return _column(text, values.end(), _CELLS["\t"], column, column + 1 + text.count(",", end, closing))
    cells, position = [], values.end()
    while row := _ROW.match(text, position):
        given = list(_SQL_VALUES.finditer(text, *row.span(1)))[column : column + 1]
        cells += [(each.start() + 1, each.end() - 1) for each in given if each[0][0] == "'"]
        position = row.end()
    return cells


def _below(text: str, start: int, end: int) -> list[Span]:
    before = text[max(0, start - _NEAR) : start].rpartition("\n")[2]
    line = before + text[start : end + _NEAR].partition("\n")[0].rstrip("\r")
    mark = _SEPARATOR.search(line)
    if len(before) == _NEAR or (mark and mark[0] in ",;\t" and line.strip(" ,;\t") != line):
        return []
    pattern = _CELLS[mark[0]] if mark else _ALIGNED
    if not all(map(_HEADING.fullmatch, line.split(mark[0]) if mark else pattern.findall(line))):
        return []
    headings = list(pattern.finditer(line))
    column = sum(each.end() <= len(before) for each in headings)
    if len(headings) < 2 or column == len(headings) or not hint_of(headings[column][0]):
        return []
    if any(literals.looks_secret(each[0].strip()) for each in headings):
        return []  # a row of names and values
    cells = _column(text, start - len(before) + len(line), pattern, column, len(headings))
    return cells if mark else [cell for cell in cells if literals.looks_secret(text[slice(*cell)])]


def _column(text: str, position: int, pattern: re.Pattern[str], column: int, width: int) -> list[Span]:
    cells = []
    while row := _LINE.match(text, position):
        position = row.end()
        if _RULER.fullmatch(row[1]):
            continue
        if len(found := list(pattern.finditer(row[1]))) != width:
            break
        at, cell = row.start(1), found[column]
        cells.append((at + cell.start(cell.lastindex or 0), at + cell.end(cell.lastindex or 0)))
        if hint_of(cell[0].strip('"` ')) and not literals.looks_secret(cell[0].strip('"` ')):
            break  # the next table's heading
    return cells


def in_manifest(text: str, at: int) -> Iterator[Span]:
    """Of the document that says `kind: Secret` there. Its data may come first."""
    if not text.startswith("kind: Secret\n", at) and not text.startswith("kind: Secret\r", at):
        return
    start = max(
        0, at - _DATA_NEAR, *(text.rfind(mark, max(0, at - _DATA_NEAR), at) for mark in ("\n---", "kind:"))
    )
    ends = (text.find(mark, at + 1, at + 10 * _DATA_NEAR) for mark in ("\n---", "kind:"))
    for data in _DATA.finditer(
        text, start, min((end for end in ends if end > 0), default=at + 10 * _DATA_NEAR)
    ):
        entries = _ENTRY.finditer(text, *data.span(2))
        yield from (each.span(1) for each in entries if not literals.is_placeholder(each[1]))
