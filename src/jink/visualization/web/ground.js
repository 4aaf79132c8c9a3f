// The scene of a car: the world from above, a close-up in the car's frame, and the action.

const RECENT_TRAIL_DURATION_S = 4;
const WORLD_MARGIN = 14;
const CLOSE_UP_WIDTH_RANGES = 2.25; // in units of `closeUpRange`
const CLOSE_UP_CAR_Y = 0.68; // a fraction of the height
const MIN_CAR_HALF_LENGTH = 3; // in pixels
const MIN_DENSE_BEAM_COUNT = 41; // the beams of a dense scan are drawn more transparent
const MIN_BAR_FRACTION = 0.06;
const VELOCITY_LINE_DURATION_S = 0.5;
const HEADING_ARROW = [[0.75, 0], [-0.5, 0.4], [-0.2, 0], [-0.5, -0.4]]; // in half lengths of the car

/** Transforms a point from the car's frame to the world frame. */
function transformToWorld({ position_m: [x, y], heading: [cos, sin] }, [forward, left]) {
  return [x + cos * forward - sin * left, y + sin * forward + cos * left];
}

/** Returns the solid obstacles and the walls of `world` as two paths. */
function buildWorldPaths({ circles, polygons, walls }) {
  const obstaclePath = new Path2D();
  for (const [x, y, radius] of circles) {
    obstaclePath.moveTo(x + radius, y);
    obstaclePath.arc(x, y, radius, 0, 2 * Math.PI);
  }
  for (const [firstVertex, ...otherVertices] of polygons) {
    obstaclePath.moveTo(...firstVertex);
    for (const vertex of otherVertices) obstaclePath.lineTo(...vertex);
  }
  const wallPath = new Path2D();
  for (const [startX, startY, endX, endY] of walls) {
    wallPath.moveTo(startX, startY);
    wallPath.lineTo(endX, endY);
  }
  return { obstaclePath, wallPath };
}

/** Appends a bar for the model's output for each discrete action. Returns a function that shows an action. */
function appendDiscreteActionBars(panel, actionNames) {
  const barSetters = appendBars(panel, actionNames);
  return ({ action }, outputs) => {
    barSetters.forEach((setBar, index) => {
      const isSelected = index === action;
      if (!outputs) return setBar(Number(isSelected), "", isSelected);
      const [min, max] = findRange(outputs);
      const output = outputs[index];
      const fraction = MIN_BAR_FRACTION + ((1 - MIN_BAR_FRACTION) * (output - min)) / (max - min || 1);
      setBar(fraction, output.toFixed(Math.abs(output) < 10 ? 4 : 1), isSelected);
    });
  };
}

/** Creates the scene for `startPlayer`. `drawCustomTrail(context, pixelSize, step)` replaces the plain trail. */
function createGroundScene({ data, viewport, panel }, drawCustomTrail) {
  const { outline, laserPosition, maxRange, closeUpRange, bearings, goalTolerance, commands, actionNames } = data.constants;
  const recentStepCount = Math.round(RECENT_TRAIL_DURATION_S / data.stepDuration);
  const [rearX, frontX] = findRange(outline.map(([x]) => x));
  const beamHitColor = COLORS.beamHit + (bearings.length >= MIN_DENSE_BEAM_COUNT ? "44" : "aa");
  let episode, positions, worldPaths;

  appendElement(panel, "h3", { textContent: "Close-up" });
  const closeUpCanvas = appendElement(panel, "canvas", { className: "close-up" });
  const showsOutputs = !commands && data.outputType;
  appendElement(panel, "h3", { textContent: showsOutputs ? `Each action's ${data.outputType}` : "Action" });
  const showAction = commands ? appendCommandBars(panel, commands) : appendDiscreteActionBars(panel, actionNames);

  // The next functions draw in meters. `pixelSize` is the length of a pixel in meters.

  function drawTrail(context, pixelSize, step, state) {
    const trail = positions.slice(0, Math.floor(step) + 1);
    strokePolyline(context, trail, `${COLORS.trail}55`, 1.2 * pixelSize);
    strokePolyline(context, [...trail.slice(-recentStepCount - 1), state.position_m], COLORS.recentTrail, 2 * pixelSize);
  }

  /** Draws the waypoints, and the path that is being followed over the paths that it replaced. */
  function drawRoute(context, pixelSize, step) {
    const paths = (episode.plannedPaths ?? []).filter(({ firstStep }) => firstStep <= step);
    for (const path of paths) {
      strokePolyline(context, path.points, COLORS.goal + (path === paths.at(-1) ? "cc" : "22"), 1.5 * pixelSize);
    }
    for (const waypoint of data.constants.waypoints ?? []) fillCircle(context, waypoint, 3 * pixelSize, COLORS.goal);
  }

  /** Draws each moving obstacle with its velocity. Interpolation would smear the restart of a trajectory. */
  function drawMovingObstacles(context, pixelSize, step) {
    const elapsed = (step % 1) * data.stepDuration;
    for (const [x, y, radius, vx, vy] of Object.values(episode.movingObstacles?.getRow(Math.ceil(step)) ?? {})) {
      const getPosition = (time) => [x + vx * time, y + vy * time];
      const time = elapsed && elapsed - data.stepDuration;
      const lineDuration = VELOCITY_LINE_DURATION_S + radius / (Math.hypot(vx, vy) || 1);
      strokePolyline(context, [getPosition(time), getPosition(time + lineDuration)], `${COLORS.movingObstacle}88`, 1.5 * pixelSize);
      fillCircle(context, getPosition(time), Math.max(radius, 1.5 * pixelSize), COLORS.movingObstacle);
    }
  }

  /** Draws the scan. End points use the pose of the measurement, so that they lie on obstacles. */
  function drawBeams(context, pixelSize, step, state) {
    const scanState = episode.states.getRow(step);
    const start = transformToWorld(state, laserPosition);
    const [laserX, laserY] = laserPosition;
    episode.scans.getRow(step).ranges_m.forEach((range, index) => {
      const bearing = bearings[index];
      const end = transformToWorld(scanState, [laserX + range * Math.cos(bearing), laserY + range * Math.sin(bearing)]);
      if (range < Math.fround(maxRange)) {
        strokePolyline(context, [start, end], beamHitColor, pixelSize);
        fillCircle(context, end, 2 * pixelSize, COLORS.beamHit);
      } else if (maxRange === closeUpRange) {
        strokePolyline(context, [start, end], `${COLORS.beam}40`, pixelSize);
      }
    });
  }

  /** Draws the car, enlarged around its center if it would be too small to see. */
  function drawCar(context, pixelSize, step, state) {
    const centerX = (frontX + rearX) / 2;
    const halfLength = (frontX - rearX) / 2;
    const scale = Math.max(1, (MIN_CAR_HALF_LENGTH * pixelSize) / halfLength);
    const transformCarPoint = (x, y) => transformToWorld(state, [centerX + scale * x, scale * y]);
    const hasFailed = episode.failed && step === episode.stepCount;
    fillPolygon(context, outline.map(([x, y]) => transformCarPoint(x - centerX, y)), hasFailed ? COLORS.failure : COLORS.vehicle);
    fillPolygon(context, HEADING_ARROW.map(([x, y]) => transformCarPoint(halfLength * x, halfLength * y)), COLORS.background);
  }

  function drawWorld(context, pixelSize, step, state) {
    context.fillStyle = COLORS.floor;
    context.fillRect(...episode.world.corner, ...episode.world.size);
    drawRoute(context, pixelSize, step);
    (drawCustomTrail ?? drawTrail)(context, pixelSize, step, state);
    Object.assign(context, { fillStyle: COLORS.obstacle, strokeStyle: COLORS.label, lineWidth: 1.5 * pixelSize });
    context.fill(worldPaths.obstaclePath);
    context.stroke(worldPaths.wallPath);
    if (goalTolerance) fillCircle(context, state.goal_m, Math.max(goalTolerance, 4 * pixelSize), `${COLORS.goal}66`);
    drawMovingObstacles(context, pixelSize, step);
    drawBeams(context, pixelSize, step, state);
    drawCar(context, pixelSize, step, state);
  }

  function drawOverview(step, state) {
    const { context, width, height } = resetCanvas(viewport);
    const [cornerX, cornerY] = episode.world.corner;
    const [sizeX, sizeY] = episode.world.size;
    const scale = Math.min((width - 2 * WORLD_MARGIN) / sizeX, (height - 2 * WORLD_MARGIN) / sizeY);
    context.translate(width / 2, height / 2);
    context.scale(scale, -scale);
    context.translate(-cornerX - sizeX / 2, -cornerY - sizeY / 2);
    drawWorld(context, 1 / scale, step, state);
  }

  function drawCloseUp(step, state) {
    const { context, width, height } = resetCanvas(closeUpCanvas);
    const { position_m: [x, y], heading: [cos, sin] } = state;
    const scale = width / (CLOSE_UP_WIDTH_RANGES * closeUpRange);
    context.translate(width / 2, CLOSE_UP_CAR_Y * height);
    context.scale(scale, -scale);
    context.rotate(Math.PI / 2 - Math.atan2(sin, cos));
    context.translate(-x, -y);
    drawWorld(context, 1 / scale, step, state);
  }

  return {
    playbackRate: 1,
    leadInDuration: 3,
    successLabel: goalTolerance ? "arrived" : "no collision",
    loadEpisode(selectedEpisode) {
      episode = selectedEpisode;
      positions = episode.states.getRows().map((state) => state.position_m);
      worldPaths = buildWorldPaths(episode.world);
    },
    draw(step) {
      const state = episode.states.interpolateRow(step);
      drawOverview(step, state);
      drawCloseUp(step, state);
      showAction(episode.actions.getRow(step), episode.outputs?.getRow(step).outputs);
    },
  };
}
