"""Generated circuits, centerlines from files and maps, and the racing line."""

from pathlib import Path

import numpy as np
import pytest
import shapely
from scipy.optimize import minimize

import jink
from jink.geometry.complex_plane import to_points
from jink.tasks import make_task
from jink.tasks.race.pool import get_track
from jink.tasks.task import Split
from jink.worlds.generators.circuits import Circuits
from jink.worlds.loaders.centerline import read_centerline
from jink.worlds.racing_line import compute_minimum_curvature_line, compute_speed_profile
from jink.worlds.track import Centerline, compute_curvatures, compute_edges, resample_curve
from tests.factories import write_map

RING_CENTER_M = 6 + 6j


def make_circle(radius_m, point_count=100):
    return RING_CENTER_M + radius_m * np.exp(2j * np.pi * np.arange(point_count) / point_count)


def make_ring_pixels():
    """Return the image of a ring from 3 to 5 m around `RING_CENTER_M`, at 0.1 m per pixel."""
    coordinates_m = (np.arange(120) + 0.5) / 10
    radii_m = np.abs(coordinates_m + 1j * coordinates_m[::-1, None] - RING_CENTER_M)
    return np.where((radii_m > 3) & (radii_m < 5), 255, 0)


def write_centerline(points_m, *widths_m, name="line.csv"):
    Path(name).write_text("".join(",".join(map(str, (p.real, p.imag, *widths_m))) + "\n" for p in points_m))
    return name


def load_track(world, **settings):
    return get_track(make_task("race", {"world": world, **settings}), Split.TEST, 0, 0)


def find_longest_run(mask):
    return np.diff(np.flatnonzero(~np.concatenate([[False], mask, mask, [False]]))).max() - 1


def test_circuits_have_their_stated_widths_and_the_variety_of_real_circuits():
    widths_m = []
    straights_m = []
    hairpin_flags = []
    chicane_flags = []
    turns_rad = []
    for seed in range(40):
        track = Circuits().generate_world(np.random.default_rng(seed))
        points_m, left_widths_m, right_widths_m = track.centerline
        walls = shapely.multilinestrings(track.segments.reshape(-1, 2, 2))
        clearances_m = shapely.distance(shapely.points(to_points(points_m[::5])), walls)
        assert clearances_m == pytest.approx(np.minimum(left_widths_m, right_widths_m)[::5], rel=0.1)
        widths_m.extend(left_widths_m + right_widths_m)
        angles_rad = compute_curvatures(points_m) * np.abs(compute_edges(points_m))
        turns_rad.append(angles_rad.sum())
        straights_m.append(0.2 * find_longest_run(np.abs(angles_rad) < 0.002))
        hairpin_flags.append(np.abs(np.convolve(angles_rad, np.ones(40))).max() > 2.6)  # 150° within 8 m
        bends_rad = np.convolve(angles_rad, np.ones(15))
        chicane_flags.append((bends_rad[15:] * bends_rad[:-15]).min() < -0.25)
    assert 1.2 - 1e-9 <= min(widths_m) < 1.3
    assert 3.3 < max(widths_m) <= 3.5 + 1e-9
    assert max(straights_m) > 20
    assert np.mean(hairpin_flags) > 0.5
    assert np.mean(chicane_flags) > 0.3
    assert set(np.round(np.divide(turns_rad, 2 * np.pi))) == {-1, 1}


def test_centerline_is_found_in_a_map():
    centerline = load_track(write_map(make_ring_pixels())).centerline
    assert np.abs(centerline.points_m - RING_CENTER_M) == pytest.approx(4, abs=0.1)
    assert centerline.length_m == pytest.approx(8 * np.pi, rel=0.02)
    assert centerline.left_widths_m + centerline.right_widths_m == pytest.approx(2, abs=0.15)
    assert (compute_curvatures(centerline.points_m) > 0).all()


def test_found_centerline_avoids_an_obstacle():
    pixels = make_ring_pixels()
    pixels[30:90, 100:119] = 255  # a wider section
    pixels[59:61, 103:105] = 0
    points_m = load_track(write_map(pixels)).centerline.points_m
    assert np.abs(points_m - (10.4 + 6j)).min() > 0.4


def test_centerline_beside_a_map_sets_the_direction_and_is_limited_by_its_walls():
    write_centerline(make_circle(4.4)[::-1], 0.5, 2.0, name="map_centerline.csv")
    map_path = write_map(make_ring_pixels())
    forward = load_track(map_path).centerline
    reverse = load_track(map_path, direction="reverse").centerline
    assert compute_curvatures(forward.points_m).mean() == pytest.approx(-1 / 4.4, rel=0.01)
    assert compute_curvatures(reverse.points_m).mean() == pytest.approx(1 / 4.4, rel=0.01)
    assert forward.right_widths_m == pytest.approx(0.5)
    assert forward.left_widths_m == pytest.approx(0.6, abs=0.1)
    assert reverse.left_widths_m == pytest.approx(0.5)


def test_centerline_file_alone_defines_the_walls():
    track = load_track(write_centerline(make_circle(4), 1.0, 0.5))
    infield_m, outfield_m = (np.abs(polygon @ [1, 1j] - RING_CENTER_M) for polygon in track.polygons)
    assert infield_m == pytest.approx(3.5, abs=0.02)
    assert outfield_m.min() == pytest.approx(5, abs=0.02)


def test_map_without_a_loop_is_refused_with_the_ends_of_its_free_space():
    pixels = make_ring_pixels()
    pixels[59:61, 60:] = 0
    end = r"\((9|10)\.\d\d, [56]\.\d\d\)"
    with pytest.raises(jink.JinkError, match=rf"map.yaml: .* no closed loop .* from {end} to {end}"):
        load_track(write_map(pixels))


@pytest.mark.parametrize(
    ("points_m", "message"),
    [
        (make_circle(4) + 1.2j, r"leaves the track near \(9\.\d\d, 9\.\d\d\)"),
        (make_circle(2), r"starts off the track, at \(8.00, 6.00\)"),
        (make_circle(4)[:51], r"not a closed loop: it starts at \(10.00, 6.00\) and ends at \(2.00, 6.00\)"),
        (np.array([0, 4 + 4j, 4, 4j]), r"crosses itself at \(2.00, 2.00\)"),
        (make_circle(4, 3), "3 distinct points"),
    ],
)
def test_invalid_centerline_is_refused_with_its_coordinates(points_m, message):
    with pytest.raises(jink.JinkError, match=f"line.csv: .*{message}"):
        load_track(write_map(make_ring_pixels()), centerline=write_centerline(points_m))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,0,1,1\n9,0,1\n", "line 2 has 3 values; expected 4"),
        ("x,y\n0,0\n9,nan\n", "line 3: the y value is 'nan'"),
        ("0,0\n#N/A,0\n", "line 2: the x value is '#N/A'"),
        ("0,0,1,-1\n", "line 1: the left width value is '-1'"),
        ("0,0\n9,0\n9,9\n0,9\n", "no widths"),
        ("0,0,3,3\n4,0,3,3\n4,4,3,3\n0,4,3,3\n", "overlaps itself around"),
    ],
)
def test_malformed_centerline_file_is_refused(text, message):
    Path("line.csv").write_text(text)
    with pytest.raises(jink.JinkError, match=message):
        load_track("line.csv")


@pytest.mark.parametrize(
    "text",
    [
        "# x_m, y_m, w_tr_right_m, w_tr_left_m\n0, 0, 0.5, 1\n9.5, 0, 0.5, 1\n9.5, 9, 0.5, 1\n0, 9, 0.5, 1\n",
        "Lab track\nleft right y x\n1 0.5 0 0\n1 0.5 0 9.5\n# 1 1 5 5\n1 0.5 9 9.5\n1 0.5 9 0\n",
        "\ufeffx;y;right;left\r\n0;0;0,5;1\r\n9,5;0;0,5;1\r\n\r\n9,5;9;0,5;1\r\n0;9;0,5;1\r\n0;0;0,5;1\r\n",
    ],
)
def test_centerline_dialects_give_the_same_track(text):
    Path("line.csv").write_text(text, encoding="utf-8")
    centerline = read_centerline(Path("line.csv"))
    assert centerline.length_m == pytest.approx(37, rel=0.01)
    assert (centerline.right_widths_m[0], centerline.left_widths_m[0]) == (0.5, 1)


def test_racing_line_agrees_with_a_general_optimizer():
    angles_rad = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    (points_m,) = resample_curve((4 + 0.7 * np.cos(3 * angles_rad)) * np.exp(1j * angles_rad))
    (knots_m,) = resample_curve(points_m, spacing_m=0.4)
    chords_m = np.roll(knots_m, -1) - np.roll(knots_m, 1)
    normals = 1j * chords_m / np.abs(chords_m)

    def compute_cost(offsets_m):
        edges_m = compute_edges(knots_m + offsets_m * normals)
        previous_edges_m = np.roll(edges_m, 1)
        return np.sum(
            np.angle(edges_m / previous_edges_m) ** 2 * (np.abs(edges_m) + np.abs(previous_edges_m))
        )

    offsets_m = minimize(
        compute_cost, np.zeros(len(knots_m)), method="SLSQP", bounds=[(-0.2, 0.4)], tol=1e-9
    ).x
    expected_line = shapely.linearrings(to_points(knots_m + offsets_m * normals))
    widths_m = np.ones(len(points_m))
    line_m = compute_minimum_curvature_line(
        Centerline(points_m, 0.9 * widths_m, 0.7 * widths_m), margin_m=0.5
    )
    assert np.ptp(offsets_m) == pytest.approx(0.6)
    assert shapely.distance(shapely.points(to_points(line_m)), expected_line).max() < 0.04


def test_speed_profile_of_a_stadium_agrees_with_closed_form():
    arc_m = 10 + 2 * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 5_000))
    (curve_m,) = resample_curve(np.concatenate([arc_m, -arc_m]), spacing_m=0.05)
    speeds_m_s = compute_speed_profile(curve_m, max_speed_m_s=20, grip_m_s2=8)
    assert speeds_m_s.min() == pytest.approx(np.sqrt(8 * 2), rel=0.02)
    assert speeds_m_s.max() == pytest.approx(np.sqrt(8 * 2 + 2 * 8 * 10), rel=0.01)
    assert compute_speed_profile(curve_m, max_speed_m_s=6, grip_m_s2=8).max() == 6
