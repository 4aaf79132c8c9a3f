from pathlib import Path

import numpy as np
import pytest

from jink import JinkError
from jink.core.config import Settings
from jink.routes.settings import MAX_WAYPOINT_COUNT, MAX_WAYPOINT_FILE_BYTES, Waypoints

EXPECTED = ((1.5, -2.0), (3.0, 4.0))


class Route(Settings):
    waypoints: Waypoints


@pytest.mark.parametrize("value", ["1.5,-2 3,4", "1.5, -2; 3, 4;", [[1.5, -2], [3, 4]], np.array(EXPECTED)])
def test_inline_waypoints(value):
    assert Route.parse({"waypoints": value}).waypoints == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3,4",
        "1.5\t-2\n3\t4",
        "name;y;x\ndoor;-2;1.5\ndesk;4;3",
        "\ufeffX, Y\r\n1.5, -2\r\n\r\n3, 4\r\n",
        '# hall\n"x_m","y_m",\n"1.5","-2",\n3,4,\n,,\n',
    ],
)
def test_waypoint_files(text):
    Path("route.csv").write_text(text, encoding="utf-8", newline="")
    assert Route.parse({"waypoints": "route.csv"}).waypoints == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no line of numbers"),
        ("x,y\n#REF!,2", "route.csv: line 2: the x value is '#REF!'"),
        ("x,y\n1,5,2,5", "has 4 values; the header has 2"),
        ("1,2\n1,5;2,5", "line 2 has 3 values"),
        ("1,2,90", "expected 2"),
        ("1,nan", "the y value is 'nan'"),
        ("1,2\n" * (MAX_WAYPOINT_COUNT + 1), "at most 1000"),
        ("#" * (MAX_WAYPOINT_FILE_BYTES + 1), "over the limit of 1 MB"),
    ],
    ids=range(8),
)
def test_an_invalid_file_is_rejected(text, message):
    Path("route.csv").write_text(text)
    with pytest.raises(JinkError, match=message):
        Route.parse({"waypoints": "route.csv"})


@pytest.mark.parametrize(("value", "message"), [("1,2 3", "waypoint 2 is '3'"), ("none.csv", "cannot read")])
def test_an_invalid_value_is_rejected(value, message):
    with pytest.raises(JinkError, match=message):
        Route.parse({"waypoints": value})
