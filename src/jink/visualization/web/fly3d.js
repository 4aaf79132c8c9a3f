// The scene of a flight in a 3D world: a chase camera, the depth image, and charts of speed and clearance.

const CAMERA_ANGLES = { azimuth: Math.PI + 0.15, elevation: 0.2 };
const CAMERA_FOCAL_RATIO = 0.8;
const HEADING_WINDOW_S = 1.2; // the chase camera follows the mean heading over this time
const SOLID_COLORS = ["#66799a", "#8c9cb4", "#9a8cc0"];
const ENCLOSURE_COLOR = "#243144";
const DEPTH_HUES = { near: 20, far: 240 };
const WAYPOINT_RADIUS_M = 0.12;
const TRAIL_STRIDE = 2;
// In collision radii.
const CAMERA_DISTANCE = 9;
const CUTOUT_RADIUS = 3;
const TRAIL_RADIUS = 0.05;

/** Shows the frames of `_encode_depth_frames` in `scenes/fly3d.py`. */
class DepthView {
  #canvas;
  #palette;
  #frameIndices;
  #levels;

  constructor(parent, { maxRange, halfExtents: [halfWidth, halfHeight], maxLevel, shape: [rowCount, columnCount] }) {
    appendElement(parent, "h3", { textContent: `Depth: 0 (red) to ${maxRange} m (blue), or NaN (black)` });
    const style = `aspect-ratio: ${Math.max(halfWidth / halfHeight, 1)}; image-rendering: pixelated`;
    this.#canvas = appendElement(parent, "canvas", { id: "depth", width: columnCount, height: rowCount, style });
    this.#palette = Array.from({ length: maxLevel + 1 }, (_, level) => {
      const fraction = Math.sqrt(level / maxLevel);
      return `oklch(${0.9 - 0.55 * fraction * fraction} 0.15 ${DEPTH_HUES.near + fraction * (DEPTH_HUES.far - DEPTH_HUES.near)})`;
    });
  }

  loadEpisode({ depthFrames: { frameIndices, levels } }) {
    this.#frameIndices = frameIndices;
    this.#levels = atob(levels);
  }

  draw(step) {
    const { width, height } = this.#canvas;
    const context = this.#canvas.getContext("2d");
    const start = this.#frameIndices[Math.floor(step)] * width * height;
    for (let pixel = 0; pixel < width * height; pixel++) {
      context.fillStyle = this.#palette[this.#levels.charCodeAt(start + pixel)] ?? "black";
      context.fillRect(pixel % width, Math.floor(pixel / width), 1, 1);
    }
  }
}

startPlayer(({ data, viewport, panel, redraw }) => {
  const { quadrotor, radius, depthImage } = data.constants;
  const camera = new OrbitCamera(viewport, CAMERA_ANGLES, redraw);
  const renderer = SolidRenderer.create();
  const createStateChart = (title, readState, names) => new Chart(panel, title, ({ states }, step) => readState(states.getRow(step)), names);
  const panelViews = [
    new DepthView(panel, depthImage),
    createStateChart("Speed (m/s)", (state) => [Math.hypot(...state.velocity_m_s), state.speed_limit_m_s], ["true", "limit"]),
    createStateChart("Clearance (m)", (state) => state.clearance_m),
    createStateChart("Distance to the goal (m)", (state) => Math.hypot(...subtract(state.goal_m, state.position_m))),
  ];
  let episode, positions, forwardAxes, batches;

  function createBatches() {
    const makeSpheres = (centers, size) => centers.map((center) => makeAlignedSolid(SOLID_KINDS.sphere, center, [size, size, size]));
    return {
      enclosure: renderer.createBatch(episode.enclosure.getRows()),
      solids: renderer.createBatch(episode.solids.getRows()),
      waypoints: renderer.createBatch(makeSpheres(episode.waypoints, WAYPOINT_RADIUS_M)),
      trail: renderer.createBatch(makeSpheres(positions.filter((_, step) => step % TRAIL_STRIDE === 0), TRAIL_RADIUS * radius)),
    };
  }

  /** Returns the mean heading around `step`, with triangular weights, which is continuous in `step`. */
  function computeSmoothHeading(step) {
    const halfWindow = HEADING_WINDOW_S / data.stepDuration / 2;
    const addWeighted = (sum, axis, index) => addScaled(sum, axis, Math.max(1 - Math.abs(index - step) / halfWindow, 0));
    const [x, y] = forwardAxes.reduce(addWeighted, [0, 0, 0]);
    return Math.atan2(y, x);
  }

  function drawFlight(step) {
    const state = episode.states.interpolateRow(step);
    const position = state.position_m;
    const options = { azimuthOffset: computeSmoothHeading(step), focalRatio: CAMERA_FOCAL_RATIO };
    const view = camera.createView(addScaled(position, [0, 0, 1], radius), CAMERA_DISTANCE * radius, options);
    renderer?.draw(view, position, [
      { batch: batches.enclosure, colors: [ENCLOSURE_COLOR], gridContrast: 0.7, isInsideOut: true },
      { batch: batches.solids, colors: SOLID_COLORS, gridContrast: 0.08, cutoutRadius: CUTOUT_RADIUS * radius },
      { batch: batches.waypoints, colors: [COLORS.goal] },
      { batch: batches.trail, colors: [COLORS.recentTrail], maxCount: Math.ceil(step / TRAIL_STRIDE) },
    ]);
    view.fillPoint(episode.states.getRow(step).goal_m, 6, `${COLORS.goal}aa`);
    drawQuadrotor(view, quadrotor, state);
    view.drawCaption(renderer ? "The pink dot is the goal, also behind a wall." : "Drawing the world requires WebGL 2.");
  }

  return {
    playbackRate: 1,
    leadInDuration: 3,
    successLabel: "arrived",
    loadEpisode(selectedEpisode) {
      episode = selectedEpisode;
      positions = getFinitePositions(episode);
      forwardAxes = positions.map((_, step) => rotateToWorld(episode.states.getRow(step).attitude_wxyz, [1, 0, 0]));
      batches = renderer && createBatches();
      for (const panelView of panelViews) panelView.loadEpisode(episode);
    },
    draw(step) {
      drawFlight(Math.min(step, positions.length - 1));
      for (const panelView of panelViews) panelView.draw(step);
    },
  };
});
