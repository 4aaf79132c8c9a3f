"""The settings of a pinhole range sensor: a depth camera or a time-of-flight array."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from jink.core.arrays import Floats
from jink.core.config import CommaSeparated, Count, Fraction, NonNegative, Settings, resolve_named

PixelCount = Annotated[Count, Field(le=128)]
_FieldOfView = Annotated[float, Field(ge=1, le=170)]
_Latency = Annotated[NonNegative, Field(le=1)]


class Camera(Settings):
    """A pinhole at the body's center that looks along body x. A pixel is the depth along that axis."""

    rows: PixelCount = 24
    """Image height in pixels."""
    columns: PixelCount = 32
    """Image width in pixels."""
    fov_deg: Annotated[tuple[_FieldOfView, _FieldOfView], CommaSeparated] = (87.0, 58.0)
    """Horizontal and vertical field of view."""
    range_m: Annotated[float, Field(ge=0.5, le=100)] = 10.0
    """Maximum depth, which is also the value of a pixel that hits nothing."""
    rate_hz: Annotated[float, Field(ge=0.1, le=1_000)] = 25.0
    """Frame rate. An image is held until the next one arrives."""
    latency_s: _Latency = 0.0
    """Latency from the capture of an image to its arrival."""
    extra_latency_s: _Latency = 0.0
    """Latency randomization: each episode adds a uniform latency of up to this."""
    noise: Annotated[NonNegative, Field(le=0.5)] = 0.01
    """Standard deviation of a pixel, as a fraction of its depth."""
    dropout: Fraction = 0.02
    """Dropout probability: the fraction of pixels that are NaN."""

    @property
    def pixel_count(self) -> int:
        return self.rows * self.columns

    @property
    def half_extents(self) -> tuple[float, float]:
        """Half of the image's width and height, at a depth of 1."""
        horizontal_deg, vertical_deg = self.fov_deg
        return math.tan(math.radians(horizontal_deg / 2)), math.tan(math.radians(vertical_deg / 2))

    def compute_pixel_offsets(self) -> tuple[Floats, Floats]:
        """Return the body y of each column's center and the body z of each row's center, at a depth of 1."""
        half_width, half_height = self.half_extents
        return (
            half_width * (1 - (2 * np.arange(self.columns) + 1) / self.columns),
            half_height * (1 - (2 * np.arange(self.rows) + 1) / self.rows),
        )

    def compute_rays(self) -> Floats:
        """Return each pixel's ray [pixels, 3] in the body frame, scaled to a depth of 1."""
        left, up = np.meshgrid(*self.compute_pixel_offsets())
        return np.column_stack([np.ones(self.pixel_count), left.ravel(), up.ravel()])


CAMERA_PRESETS = {
    "depth": Camera(),
    "tof": Camera(rows=8, columns=8, fov_deg=(45, 45), range_m=4, rate_hz=15),
}


def find_camera(source: Any) -> Camera:
    """Resolve the name of a preset, the path of a TOML file or a mapping of settings to a camera.

    Raises:
        JinkError: If the name is unknown, the file is unreadable or a setting is invalid.
    """
    return resolve_named("camera", source, CAMERA_PRESETS, Camera.parse)


def get_camera_name(camera: Camera) -> str:
    """Return the name of the preset that equals `camera`, or "custom camera"."""
    return next((name for name, preset in CAMERA_PRESETS.items() if preset == camera), "custom camera")


CameraSetting = Annotated[Camera, BeforeValidator(find_camera)]
