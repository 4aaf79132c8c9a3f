"""The CSV reader that centerlines and waypoints share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jink import JinkError
from jink.worlds.loaders.csv_table import Column, make_position_columns, read_columns

PATH = Path("points.csv")
POINTS_M = st.lists(st.tuples(*[st.floats(-99, 99)] * 2), min_size=2, max_size=5).map(np.array)


def read_points():
    return read_columns(PATH, 2**20, make_position_columns(100), [Column("width", "width", 0, 5)])


@given(POINTS_M, st.sampled_from([",.", ";,", ";.", "\t,", "\t."]), st.sampled_from(["utf-8-sig", "cp1252"]))
def test_table_from_pandas_round_trips(points_m, separators, encoding):
    delimiter, decimal = separators
    table = pd.DataFrame({"y (m)": points_m[:, 1], "name": 'Büro; "1",\n2', "yaw": 1, "X": points_m[:, 0]})
    table.to_csv(PATH, sep=delimiter, decimal=decimal, encoding=encoding)
    np.testing.assert_array_equal(read_points(), points_m)


@given(POINTS_M, st.sampled_from([" ", "   ", ",", ", ", ",\t", ";"]), st.booleans())
def test_table_from_numpy_round_trips(points_m, delimiter, has_header):
    header = delimiter.join(["y", "x"]) if has_header else "points with x and y in meters"
    np.savetxt(PATH, points_m[:, ::-1] if has_header else points_m, delimiter=delimiter, header=header)
    np.testing.assert_array_equal(read_points(), points_m)


@pytest.mark.parametrize(
    ("text", "expected_row"),
    [
        ("1,2,3", [1, 2, 3]),
        ("width,y,x\n3,2,1", [1, 2, 3]),
        ("name,x,y\ndoor; left\tside,1,2", [1, 2]),
        ("x;y\n1,5;2,5", [1.5, 2.5]),
        ("x,y,speed\n1,2,3", [1, 2]),
        ("sep=;\nOffice route\nx;y;note\nm;m;\n1,5;\N{MINUS SIGN}2", [1.5, -2]),
    ],
)
def test_header_selects_the_columns(text, expected_row):
    PATH.write_text(text, encoding="utf-8")
    assert read_points().tolist() == [expected_row]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lat,lon\n42.3,-71.1", "the header is 'lat,lon'; expected the columns x and y"),
        (b"x_px,y_px\n10,20", "the column 'x_px'; expected meters"),
        (b"x (cm),y (cm)\n10,20", "expected meters"),
        (b"x,y\nnan,nan\n1,2", "line 2: the x value is 'nan'"),
        (b"1m,2m\n3,4", "line 1: the x value is '1m'"),
        (b"1,2;3,4", "the x value is '1,2'"),
        (b"x,y\n1,2\n3", "line 3: the y value is ''"),
        ("x,y\n1,2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_ambiguous_table_is_refused(content, message):
    PATH.write_bytes(content)
    with pytest.raises(JinkError, match=message):
        read_points()
