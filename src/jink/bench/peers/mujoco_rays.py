"""Depth images by MuJoCo's ray casting. It does not import jink, so a peer environment can run it."""

import mujoco
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

_FACE_THICKNESS_M = 1.0


class MujocoRayCaster:
    """Casts rays in one world, with one call of `mj_multiRay` for each image."""

    def __init__(
        self, geoms: list[tuple[str, Floats, Floats, Floats]], low_m: Floats, high_m: Floats
    ) -> None:
        """Build the model.

        Args:
            geoms: The MuJoCo type, the center, the rotation matrix and the half extents of each solid.
            low_m: The low corner of the enclosure.
            high_m: The high corner of the enclosure.
        """
        center_m = np.add(low_m, high_m) / 2
        half_size_m = np.subtract(high_m, low_m) / 2
        faces = []
        for normal in np.vstack([np.eye(3), -np.eye(3)]):
            face_size_m = np.where(normal, _FACE_THICKNESS_M / 2, half_size_m + _FACE_THICKNESS_M)
            faces.append(("box", center_m + normal * (half_size_m + face_size_m), np.eye(3), face_size_m))
        spec = mujoco.MjSpec()
        for kind, position_m, rotation, size_m in geoms + faces:
            quaternion = np.empty(4)
            mujoco.mju_mat2Quat(quaternion, np.ravel(rotation))
            spec.worldbody.add_geom(
                type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"),
                pos=position_m,
                quat=quaternion,
                size=(size_m[0], size_m[2], 0) if kind == "cylinder" else size_m,
            )
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        mujoco.mj_forward(self._model, self._data)

    def cast_rays(self, origin_m: Floats, directions: Floats, max_distance_m: float) -> Floats:
        """Return the distance along each of the unit vectors `directions` [n, 3], or -1 for a miss."""
        distances_m = np.empty(len(directions))
        mujoco.mj_multiRay(
            self._model,
            self._data,
            pnt=origin_m,
            vec=directions.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=-1,
            geomid=np.empty(len(directions), np.int32),
            dist=distances_m,
            normal=None,
            nray=len(directions),
            cutoff=max_distance_m,
        )
        return distances_m
