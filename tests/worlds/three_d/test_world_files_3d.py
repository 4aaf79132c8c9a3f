"""3D worlds from TOML layouts and Gazebo files, and `jink world` on them."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from jink.cli.world import inspect_world
from jink.core.errors import JinkError
from jink.geometry.solids import compute_point_distances
from jink.worlds.three_d.registry import apply_world_overrides_3d
from tests.worlds.sdf_fixtures import make_model, write_file, write_world

WORKSHOP_PATH = Path(__file__).parents[3] / "examples" / "workshop.toml"
MESH = "<mesh><uri>model://oak/tree.dae</uri></mesh>"


def load_world(path, **overrides):
    return apply_world_overrides_3d(path, overrides).generate_world(np.random.default_rng(0))


def test_layout_places_each_solid_at_its_pose():
    world = load_world(WORKSHOP_PATH)
    assert (world.low_m, world.high_m) == ((0, 0, 0), (12, 6, 3))
    assert world.waypoints_m == ((6, 1.2, 1.2), (11, 4.5, 2))
    shelf_m, _, duct_m, lamp_m = compute_point_distances(world.solids, np.array([8.5, 3, 2]))
    assert (shelf_m, duct_m, lamp_m) == pytest.approx((2.2, 0.1, 4.7))
    top_of_ramp_m = np.array([3.5 + 1.2 * np.cos(np.radians(18)), 1.2, 0.4 + 1.2 * np.sin(np.radians(18))])
    assert compute_point_distances(world.solids, top_of_ramp_m)[1] == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("start_m = [1, 3, 1.5]", "start_m = [6, 4, 1]", r"start \(6, 4, 1\) is inside box #1 \('shelf'\)"),
        ("[11, 4.5, 2]", "[8.5, 4.5, 2]", r"goal .* is 0.1 m from cylinder #1 \('duct'\).*radius_m=0.27"),
        ("[[6, 1.2, 1.2]]", "[[6, 1.2, 2.9]]", "waypoint #1 .* from the ceiling"),
        ("[11, 4.5, 2]", "[13, 4.5, 2]", "goal .* is outside the world"),
        ("[3.5, 3, 2]", "[3.5, -3, 2]", "sphere #1 .* lies outside the world"),
        ("[[sphere]]", "[[mesh]]", "mesh is not supported"),
        ("radius_m = 0.3", "radius_m = -1", "sphere #1 radius_m cannot be -1"),
        ("[12, 6, 3]", "[12, 6]", "size_m has 2 values"),
    ],
)
def test_invalid_layout_is_refused_by_name(old, new, message):
    write_file("world.toml", WORKSHOP_PATH.read_text().replace(old, new))
    with pytest.raises(JinkError, match=message):
        inspect_world("world.toml", dimensions=3)
    assert not list(Path().glob("*.png"))


def test_world_command_recognizes_and_draws_a_3d_layout(capsys):
    inspect_world(str(WORKSHOP_PATH), out=Path("world.png"))
    assert "12 x 6 x 3 m, from (0, 0, 0)\nsolids: 2 box, 1 cylinder, 1 sphere" in capsys.readouterr().out
    with Image.open("world.png") as image:
        assert image.size == (1_024, 512 + 256)
        shelf_color, free_color = (image.getpixel((512, y_px)) for y_px in (150, 480))
    assert sum(shelf_color) > 3 * sum(free_color)


def test_gazebo_primitives_keep_their_pose_and_size():
    path = write_world(
        make_model("<plane><normal>0 0 1</normal></plane>", "0 0 -1 0 0 0", "ground")
        + make_model("<box><size>2 4 1</size></box>", f"5 0 1 0 0 {np.pi / 2}", "crate")
        + make_model(pose=f"0 3 1 {np.pi / 2} 0 0", name="pipe")
        + make_model("<sphere><radius>0.5</radius></sphere>", "0 0 4 0 0 0", "ball")
        + make_model("<capsule><radius>0.25</radius><length>1</length></capsule>", "0 0 -0.5 0 0 0", "pod")
    )
    world = load_world(path, margin_m=1)
    distances_m = compute_point_distances(world.solids, np.array([0, 0, 1]))
    assert distances_m == pytest.approx([3, 2, 2.5, 1, 1.75, 0.75])
    assert (*world.low_m, *world.high_m) == pytest.approx((-1.5, -2, -1, 8, 5, 5.5))
    with pytest.raises(JinkError, match=r"start .* is inside model 'crate'"):
        world.check_point_is_free("start", (6.5, 0, 1), 0.27)


def test_gazebo_mesh_is_refused_by_name_until_it_is_excluded():
    path = write_world(make_model() + make_model(MESH, name="oak"))
    with pytest.raises(
        JinkError, match=r"model 'oak': the mesh 'model://oak/tree.dae' .* --exclude-models oak"
    ):
        load_world(path)
    assert load_world(path, exclude_models="oak").solid_names == ("model 'post'",)


def test_path_in_a_mixture_is_relative_to_its_file():
    write_world(make_model(), "site/yard.sdf")
    path = write_file(
        "site/mixture.toml", 'generator = "mixture"\nworlds = [{generator = "sdf-3d", path = "yard.sdf"}]'
    )
    assert load_world(path).solid_names == ("model 'post'",)
