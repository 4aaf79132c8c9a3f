// The scene of a flip or a hover: the quadrotor in 3D with its trail, its thrusts, and charts of its state.

const CAMERA_ANGLES_BY_FLIP_AXIS = {
  roll: { azimuth: Math.PI + 0.42, elevation: 0.28 },
  pitch: { azimuth: -1.15, elevation: 0.28 },
};
const CAMERA_DISTANCE_RADII = 3.6; // in bounding radii of the trajectory
const MARGIN_ARM_LENGTHS = 2.5;
const GRID_SPACINGS_M = [0.05, 0.1, 0.25, 0.5, 1, 2, 5];
const GRID_HALF_CELL_COUNT = 6;
const HOVER_RING_RADIUS_M = 0.15;
const PAST_POSE_INTERVAL_S = 0.06;
const MIN_PAST_POSE_RATE_RAD_S = 6; // past poses are drawn only while the quadrotor rotates

startPlayer(({ data, viewport, panel, redraw }) => {
  const { quadrotor, flipAxis } = data.constants;
  const camera = new OrbitCamera(viewport, CAMERA_ANGLES_BY_FLIP_AXIS[flipAxis], redraw);
  const pastPoseStride = Math.max(1, Math.round(PAST_POSE_INTERVAL_S / data.stepDuration));
  let episode, positions, center, boundingRadius, floorZ;

  const rateNames = data.episodes[0].states.fields.find(({ name }) => name === "body_rates_rad_s").components;
  const rotorInitials = quadrotor.rotorNames.map((name) => name.match(/\b\w/g).join("").toUpperCase());
  const createStateChart = (title, readState, seriesNames) =>
    new Chart(panel, title, ({ states }, step) => readState(states.getRow(step)), seriesNames);

  appendElement(panel, "h3", { textContent: "Thrust" });
  const thrustBarSetters = appendBars(panel, quadrotor.rotorNames);
  const charts = [
    createStateChart("Remaining angle (°)", (state) => toDegrees(state.remaining_angle_rad)),
    createStateChart("Body rates (rad/s)", (state) => state.body_rates_rad_s, rateNames),
    createStateChart("Height (m)", ({ position_m: [, , z] }) => z),
    createStateChart("Rotor speeds (rad/s)", (state) => state.rotor_speeds_rad_s, rotorInitials),
  ];

  /** Centers the camera on the trajectory and the hover point, and puts the floor below both. */
  function fitViewToTrajectory() {
    const ranges = [0, 1, 2].map((axis) => findRange([0, ...positions.map((position) => position[axis])]));
    const margin = MARGIN_ARM_LENGTHS * quadrotor.armLength;
    const [, , [minZ]] = ranges;
    center = ranges.map(([min, max]) => (min + max) / 2);
    boundingRadius = Math.hypot(...ranges.map(([min, max]) => max - min)) / 2 + margin;
    floorZ = minZ - margin;
  }

  function drawGrid(view, spacing) {
    const extent = GRID_HALF_CELL_COUNT * spacing;
    for (let index = -GRID_HALF_CELL_COUNT; index <= GRID_HALF_CELL_COUNT; index++) {
      const offset = index * spacing;
      const color = index ? COLORS.grid : COLORS.axis;
      view.strokePolyline([[offset, -extent, floorZ], [offset, extent, floorZ]], color);
      view.strokePolyline([[-extent, offset, floorZ], [extent, offset, floorZ]], color);
    }
  }

  function drawPastPoses(view, step) {
    for (let pastStep = 0; pastStep < step - 1; pastStep += pastPoseStride) {
      const state = episode.states.getRow(pastStep);
      const isRotating = Math.hypot(...state.body_rates_rad_s) > MIN_PAST_POSE_RATE_RAD_S;
      if (isRotating) drawQuadrotor(view, quadrotor, state, { isPastPose: true });
    }
  }

  function drawFlight(step, state) {
    const view = camera.createView(center, CAMERA_DISTANCE_RADII * boundingRadius);
    const gridSpacing = GRID_SPACINGS_M.find((spacing) => spacing > boundingRadius / 4) ?? GRID_SPACINGS_M.at(-1);
    const [x, y] = state.position_m;
    const shadowCenter = [x, y, floorZ];
    drawGrid(view, gridSpacing);
    view.fillPolygon(sampleCircle(shadowCenter, quadrotor.armLength), "#00000066");
    view.strokePolyline([shadowCenter, state.position_m], `${COLORS.label}33`);
    view.strokePolyline(sampleCircle(state.setpoint_m ?? [0, 0, 0], HOVER_RING_RADIUS_M, 48), `${COLORS.label}55`);
    view.strokePolyline([...positions.slice(0, Math.floor(step) + 1), state.position_m], COLORS.trail, 1.5);
    drawPastPoses(view, step);
    drawQuadrotor(view, quadrotor, state);
    view.drawCaption(`Grid cells are ${gridSpacing} m wide, and the ring marks the setpoint.`);
  }

  return {
    playbackRate: 0.25,
    leadInDuration: Infinity,
    successLabel: "succeeded",
    loadEpisode(selectedEpisode) {
      episode = selectedEpisode;
      positions = getFinitePositions(episode);
      fitViewToTrajectory();
      for (const chart of charts) chart.loadEpisode(episode);
    },
    draw(step) {
      const state = episode.states.interpolateRow(step);
      drawFlight(step, state);
      computeThrustFractions(quadrotor, state).forEach((fraction, index) => {
        thrustBarSetters[index](fraction, `${(fraction * quadrotor.maxRotorThrust).toFixed(2)} N`);
      });
      for (const chart of charts) chart.draw(step);
    },
  };
});
