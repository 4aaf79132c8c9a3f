"""Depth images against MuJoCo's ray casting and closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from jink.bench.depth import describe_for_mujoco
from jink.geometry.solids import BOX, make_cylinders, make_solids, make_spheres
from jink.sensors.camera import CAMERA_PRESETS, Camera
from jink.sensors.depth_image import render_depth_images
from jink.worlds.three_d.distances import compute_obstacle_distances
from jink.worlds.three_d.index import build_solid_index
from jink.worlds.three_d.registry import NAMED_WORLDS_3D
from jink.worlds.three_d.world import World3d

LEVEL = np.array([[1.0, 0, 0, 0]])
CAMERAS = CAMERA_PRESETS | {"wide": Camera(rows=7, columns=13, fov_deg=(160, 140), range_m=40)}


def render_from_origin(solids, camera, attitude_wxyz=LEVEL):
    index = build_solid_index([World3d((-50, -50, -50), (50, 50, 50), solids)])
    return render_depth_images(index, camera, 0, np.zeros((1, 3)), attitude_wxyz)[0]


@pytest.mark.parametrize(
    ("source", "camera_name"),
    [
        (NAMED_WORLDS_3D["hall"], "depth"),
        (NAMED_WORLDS_3D["hall"], "tof"),
        (NAMED_WORLDS_3D["random-halls"], "depth"),
        (NAMED_WORLDS_3D["random-halls"], "wide"),
        (NAMED_WORLDS_3D["furnished-rooms"], "depth"),
        (NAMED_WORLDS_3D["forest"].replace(trees_per_m2=0.25), "wide"),  # more than one group of blocks
        (NAMED_WORLDS_3D["empty-room"], "tof"),
    ],
)
def test_depth_matches_mujoco_to_one_millimeter(source, camera_name):
    pytest.importorskip("mujoco")
    from jink.bench.peers.mujoco_rays import MujocoRayCaster

    camera = CAMERAS[camera_name]
    rays = camera.compute_rays()
    lengths = np.linalg.norm(rays, axis=1)
    rng = np.random.default_rng(0)
    worlds = [source.generate_world(rng) for _ in range(4)]
    index = build_solid_index(worlds)
    errors_m = []
    for world_index, world in enumerate(worlds):
        positions_m = rng.uniform(world.low_m, world.high_m, (30, 3))
        positions_m = positions_m[compute_obstacle_distances(index, world_index, positions_m) > 0.01]
        attitudes = Rotation.random(len(positions_m), rng=rng)
        images_m = render_depth_images(
            index, camera, world_index, positions_m, attitudes.as_quat(scalar_first=True)
        )
        caster = MujocoRayCaster(**describe_for_mujoco(world))
        for image_m, position_m, rotation in zip(images_m, positions_m, attitudes.as_matrix(), strict=True):
            distances_m = caster.cast_rays(position_m, rays / lengths[:, None] @ rotation.T, 1e3)
            errors_m.append(image_m.ravel() - np.minimum(distances_m / lengths, camera.range_m))
    assert len(errors_m) > 80
    assert np.abs(errors_m).max() < 1e-3


def test_pixels_run_from_the_top_left_and_hold_depth_along_the_optical_axis():
    upper_left_quadrant = make_solids(BOX, (3.5, 5, 5), (1, 10, 10))
    expected_m = np.full((24, 32), 10.0)
    expected_m[:12, :16] = 3
    np.testing.assert_allclose(render_from_origin(upper_left_quadrant, Camera()), expected_m, rtol=1e-6)


def test_outermost_rays_are_half_a_pixel_inside_the_field_of_view():
    _, left, up = Camera().compute_rays()[0]
    assert (left, up) == pytest.approx((np.tan(np.radians(43.5)) * 31 / 32, np.tan(np.radians(29)) * 23 / 24))


def test_ray_along_the_axis_of_a_cylinder_hits_its_cap():
    looking_up = Rotation.from_euler("y", [[-90]], degrees=True).as_quat(scalar_first=True)
    image_m = render_from_origin(make_cylinders((0, 0, 3), 0.2, 2), Camera(rows=1, columns=1), looking_up)
    assert image_m.item() == pytest.approx(2)


@pytest.mark.parametrize(
    "solid",
    [make_solids(BOX, (0.1, 0, 0), 1), make_cylinders((0.1, 0, 0), 1, 1), make_spheres((0.1, 0, 0), 1)],
)
def test_depth_is_zero_inside_a_solid(solid):
    assert not render_from_origin(solid, Camera()).any()
