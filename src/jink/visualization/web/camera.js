// A perspective camera that orbits a target point. Dragging rotates it, and scrolling zooms. World z is up.

const ORBIT_RAD_PER_PIXEL = 0.008;
const MAX_ELEVATION_RAD = 1.5;
const ZOOM_PER_WHEEL_PIXEL = 0.001;
const ZOOM_RANGE = [0.15, 6];
const FOCAL_LENGTH_RATIO = 1.4; // of the viewport's shorter side
const NEAR_PLANE_RATIO = 0.02; // of the distance to the target
const CAPTION_MARGIN = 14;

const addScaled = (a, b, scale = 1) => a.map((value, axis) => value + scale * b[axis]);
const subtract = (a, b) => addScaled(a, b, -1);
const dot = ([ax, ay, az], [bx, by, bz]) => ax * bx + ay * by + az * bz;
const cross = ([ax, ay, az], [bx, by, bz]) => [ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx];
const toDegrees = (angle) => (angle * 180) / Math.PI;

/** Returns the unit vector with an azimuth from +x and an elevation from the xy plane, in radians. */
function computeDirection(azimuth, elevation) {
  return [Math.cos(azimuth) * Math.cos(elevation), Math.sin(azimuth) * Math.cos(elevation), Math.sin(elevation)];
}

/** Rotates a body vector into the world frame by a quaternion (w, x, y, z), which need not be normalized. */
function rotateToWorld([w, ...imaginary], vector) {
  const product = addScaled(cross(imaginary, vector), vector, w);
  return addScaled(vector, cross(imaginary, product), 2 / (w * w + dot(imaginary, imaginary)));
}

/** Returns the points of a closed circle that is parallel to the xy plane. */
function sampleCircle(center, radius, segmentCount = 24) {
  const getPoint = (_, index) => addScaled(center, computeDirection((2 * Math.PI * index) / segmentCount, 0), radius);
  return Array.from({ length: segmentCount + 1 }, getPoint);
}

/** Draws one frame of world points on a cleared canvas, as seen from `distance` away from `target`. */
class PerspectiveView {
  #width;
  #height;
  #eye;
  #backward;
  #up;
  #nearDepth;
  #focalLength;

  constructor(canvas, { target, distance, azimuth, elevation, focalRatio }) {
    ({ context: this.context, width: this.#width, height: this.#height } = resetCanvas(canvas));
    this.right = computeDirection(azimuth + Math.PI / 2, 0);
    this.#backward = computeDirection(azimuth, elevation);
    this.#up = cross(this.#backward, this.right);
    this.#eye = addScaled(target, this.#backward, distance);
    this.#nearDepth = NEAR_PLANE_RATIO * distance;
    this.#focalLength = focalRatio * Math.min(this.#width, this.#height);
  }

  /** The pose and the lens, in meters and CSS pixels, for a renderer that draws into this view. */
  get projection() {
    const lens = { focalLength: this.#focalLength, width: this.#width, height: this.#height, nearDepth: this.#nearDepth };
    return { eye: this.#eye, axes: [this.right, this.#up, this.#backward], ...lens };
  }

  /** Returns the distance of `point` in front of the camera, along the optical axis. */
  computeDepth(point) {
    return -dot(subtract(point, this.#eye), this.#backward);
  }

  strokePolyline(points, color, lineWidth = 1) {
    strokePolyline(this.context, this.#projectPath(points), color, lineWidth);
  }

  fillPolygon(points, color) {
    fillPolygon(this.context, this.#projectPath(points), color);
  }

  /** Draws a point with a radius in pixels. */
  fillPoint(point, radius, color) {
    for (const pixel of this.#projectPath([point])) fillCircle(this.context, pixel, radius, color);
  }

  drawCaption(text) {
    const maxWidth = this.#width - 2 * CAPTION_MARGIN;
    this.context.fillStyle = COLORS.label;
    this.context.fillText(`Drag to orbit, scroll to zoom. ${text}`, CAPTION_MARGIN, this.#height - CAPTION_MARGIN, maxWidth);
  }

  #projectPath(points) {
    return this.#clipToNearPlane(points).map((point) => {
      const ray = subtract(point, this.#eye);
      const scale = this.#focalLength / Math.max(this.computeDepth(point), this.#nearDepth);
      return [this.#width / 2 + scale * dot(ray, this.right), this.#height / 2 - scale * dot(ray, this.#up)];
    });
  }

  /** Returns the part of a path that lies beyond the near plane. */
  #clipToNearPlane(points) {
    return points.flatMap((end, index) => {
      const start = points[index - 1] ?? end;
      const startMargin = this.computeDepth(start) - this.#nearDepth;
      const endMargin = this.computeDepth(end) - this.#nearDepth;
      const crossesPlane = startMargin * endMargin < 0;
      const crossing = crossesPlane ? [addScaled(start, subtract(end, start), startMargin / (startMargin - endMargin))] : [];
      return endMargin < 0 ? crossing : [...crossing, end];
    });
  }
}

class OrbitCamera {
  #canvas;
  #azimuth;
  #elevation;
  #zoom = 1;

  /** Attaches a camera with initial angles in radians to `canvas`. `redraw` is called when the user moves it. */
  constructor(canvas, { azimuth, elevation }, redraw) {
    this.#canvas = canvas;
    this.#azimuth = azimuth;
    this.#elevation = elevation;
    canvas.classList.add("draggable");
    canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
    canvas.addEventListener("pointermove", (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.#azimuth -= ORBIT_RAD_PER_PIXEL * event.movementX;
      this.#elevation = clamp(this.#elevation + ORBIT_RAD_PER_PIXEL * event.movementY, -MAX_ELEVATION_RAD, MAX_ELEVATION_RAD);
      redraw();
    });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoom = clamp(this.#zoom * Math.exp(ZOOM_PER_WHEEL_PIXEL * event.deltaY), ...ZOOM_RANGE);
      redraw();
    });
  }

  /** Clears the canvas, and returns a view of `target` from `distance`, scaled by the user's zoom. */
  createView(target, distance, { azimuthOffset = 0, focalRatio = FOCAL_LENGTH_RATIO } = {}) {
    const pose = { target, distance: distance * this.#zoom, azimuth: this.#azimuth + azimuthOffset, elevation: this.#elevation };
    return new PerspectiveView(this.#canvas, { ...pose, focalRatio });
  }
}
