"""Reads a CSV file of positions, as spreadsheets, NumPy and pandas write it."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jink.core.arrays import Floats
from jink.core.errors import JinkError

_COMMENT = re.compile(r"\s*#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error value
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)?|\.\d+)([eE][-+]?\d+)?")
_VALUE = re.compile(r"[-+(]?\.?\d|-?(nan|inf)$|#", re.IGNORECASE)  # the start of a cell of data, even invalid
_OTHER_UNIT = re.compile(r"(?<![a-z])(mm|cm|km|ft|px|pixels?)\b")
_WHITESPACE = " "
_DELIMITERS = (";", "\t", ",", _WHITESPACE)  # in order of precedence


class Column(NamedTuple):
    """A column of lengths in meters."""

    name: str
    header_pattern: str
    """A regular expression that matches its lower-case cell in a header."""
    low_m: float
    """The exclusive lower bound."""
    high_m: float


def make_position_columns(max_coordinate_m: float) -> tuple[Column, Column]:
    """Return the columns x and y, with values within `max_coordinate_m` of 0."""
    bounds_m = (-max_coordinate_m, max_coordinate_m)
    return Column("x", "^x", *bounds_m), Column("y", "^y(?!aw)", *bounds_m)


def read_columns(
    path: Path, max_bytes: int, required: Sequence[Column], optional: Sequence[Column] = ()
) -> Floats:
    """Read columns of numbers from a CSV file.

    The delimiter is a comma, a semicolon, a tab or spaces. Comments (#) and the leading lines without numbers
    are skipped. If one of those lines names the `required` columns, it is the header: the columns may then be
    in any order, and others are ignored.

    Args:
        path: The file.
        max_bytes: The limit on the file's size.
        required: The columns that the file must have, in their order in a file without a header.
        optional: Further columns, of which the file has all or none.

    Returns:
        [rows, columns]: the values of `required`, and then of `optional` if the file has them.

    Raises:
        JinkError: If the file is malformed or over `max_bytes`, or a value is outside its column's bounds.
        OSError: If the file cannot be read.
    """
    if path.stat().st_size > max_bytes:
        raise JinkError(f"the file is over the limit of {max_bytes >> 20} MB")
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only the ASCII cells are used
    if "\0" in text:
        raise JinkError("the file is not UTF-8 text: save it as CSV in UTF-8")
    try:
        return _parse_lines(text.replace("\N{MINUS SIGN}", "-").split("\n"), required, optional)
    except csv.Error as error:
        raise JinkError(f"the file is not valid CSV: {error}") from error


def _parse_lines(lines: list[str], required: Sequence[Column], optional: Sequence[Column]) -> Floats:
    start = next((index for index, line in enumerate(lines) if _is_data_line(line)), None)
    if start is None:
        raise JinkError("the file has no line of numbers; expected x and y in meters, such as 1.5,-2")
    delimiter = _find_delimiter(lines[start])
    data_lines = ["" if _COMMENT.match(line) else line for line in lines[start:]]
    rows = [(start + number, cells) for number, cells in _iter_rows(data_lines, delimiter) if cells]
    first_row_length = len(rows[0][1])
    header = _find_header(lines[:start], delimiter, first_row_length, required)
    columns = [*required, *optional]
    if not (_match_columns(header, columns) if header else first_row_length == len(columns)):
        columns = list(required)
    indices = _match_columns(header, columns) or range(len(columns))
    # A single row such as "1,2;3,4" could also be two points.
    has_decimal_commas = delimiter in ";\t" and bool(header or rows[1:])
    values_m = []
    for line_number, cells in rows:
        if header and len(cells) > len(header):  # as with decimal commas, which would shift the columns
            raise JinkError(f"line {line_number} has {len(cells)} values; the header has {len(header)}")
        if not header and len(cells) != len(columns):
            names = ", ".join(column.name for column in columns)
            raise JinkError(
                f"line {line_number} has {len(cells)} values; expected {len(columns)} ({names}), "
                "or a header that names the columns"
            )
        padded_cells = cells + [""] * (len(header) - len(cells))
        values_m += [
            _parse_cell(padded_cells[index], column, line_number, has_decimal_commas)
            for index, column in zip(indices, columns, strict=True)
        ]
    return np.reshape(values_m, (-1, len(columns)))


def _find_delimiter(line: str) -> str:
    """Return the delimiter that splits `line` into the most numbers, as its text may contain the others."""

    def count_numbers(delimiter: str) -> tuple[int, int]:
        cells = _split_line(line, delimiter)
        number_count = len([*filter(_NUMBER.fullmatch, cells)])
        return number_count, 0 if number_count else len([*filter(_VALUE.match, cells)])

    return max(_DELIMITERS, key=count_numbers)


def _iter_rows(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number, from 1, and its stripped cells without the empty ones at the end."""
    if delimiter == _WHITESPACE:
        lines = (_WHITESPACE.join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield reader.line_num, cells


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(_iter_rows([line], delimiter))[1]


def _is_data_line(line: str) -> bool:
    return not _COMMENT.match(line) and any(map(_VALUE.match, _split_line(line, _find_delimiter(line))))


def _find_header(lines: list[str], delimiter: str, row_length: int, columns: Sequence[Column]) -> list[str]:
    """Return the lower-case cells of the last of `lines` that names `columns`, or an empty list.

    Raises:
        JinkError: If the header has other names, such as latitude and longitude, or a unit other than meters.
    """
    unknown_header = None
    for line in reversed(lines):
        cells = _split_line(line.lstrip("# ").lower(), delimiter)
        may_be_prose = delimiter == _WHITESPACE or _COMMENT.match(line)
        indices = _match_columns(cells, columns)
        if indices and (len(cells) == row_length or not may_be_prose):
            for index in indices:
                if _OTHER_UNIT.search(cells[index]):
                    raise JinkError(f"the header has the column {cells[index]!r:.40}; expected meters")
            return cells
        if len(cells) == row_length and not may_be_prose:
            unknown_header = line
    if unknown_header:
        names = " and ".join(column.name for column in columns)
        raise JinkError(f"the header is {unknown_header!r:.60}; expected the columns {names}, in meters")
    return []


def _match_columns(header: list[str], columns: Sequence[Column]) -> list[int]:
    """Return the index in `header` of each of `columns`, or an empty list unless each has exactly one."""
    matches = [
        [index for index, cell in enumerate(header) if re.search(column.header_pattern, cell)]
        for column in columns
    ]
    return [indices[0] for indices in matches] if all(len(indices) == 1 for indices in matches) else []


def _parse_cell(cell: str, column: Column, line_number: int, has_decimal_commas: bool) -> float:
    try:
        value_m = float(cell.replace(",", ".") if has_decimal_commas else cell)
    except ValueError:
        value_m = math.nan
    if not column.low_m < value_m <= column.high_m:
        raise JinkError(
            f"line {line_number}: the {column.name} value is {cell!r:.40}; "
            f"expected meters above {column.low_m:,g} and up to {column.high_m:,g}"
        )
    return value_m
