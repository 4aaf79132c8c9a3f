// The scene of a race: the car's scene with its line colored by speed, a g-g diagram and the gap to the baselines.

const SPEED_COLOR_STOPS = [[106, 0, 168], [177, 42, 144], [225, 100, 98], [252, 166, 54], [240, 249, 33]]; // from rest
const DIAGRAM_MARGIN = 1.12;

/** Returns the color of a speed, given as a fraction of the maximum. */
function getSpeedColor(fraction) {
  const position = clamp(fraction, 0, 1) * (SPEED_COLOR_STOPS.length - 1);
  const index = Math.min(Math.floor(position), SPEED_COLOR_STOPS.length - 2);
  const [low, high] = SPEED_COLOR_STOPS.slice(index, index + 2);
  return `rgb(${low.map((value, channel) => Math.round(value + (position - index) * (high[channel] - value)))})`;
}

startPlayer((elements) => {
  const { data, panel } = elements;
  const { maxSpeed, grip, lateralLimit, baselineNames } = data.constants;
  let episode, positions, colors, accelerations, diagramExtent;

  /** Draws the line up to `step`, and a ring at each baseline's position at the same time. */
  function drawLine(context, pixelSize, step) {
    for (let index = 1; index <= step; index++) {
      strokePolyline(context, [positions[index - 1], positions[index]], colors[index], 2.5 * pixelSize);
    }
    baselineNames.forEach((_, index) => {
      const position = episode[`baseline${index}`].interpolateRow(step).position_m;
      fillCircle(context, position, 6 * pixelSize, getSeriesColor(index));
      fillCircle(context, position, 3.5 * pixelSize, COLORS.floor);
    });
  }

  const groundScene = createGroundScene(elements, drawLine);
  panel.classList.add("race");
  const legend = appendElement(panel, "h3", { className: "color-scale" });
  appendElement(legend, "span", { textContent: "Speed: 0" });
  appendElement(legend, "i").style.background = `linear-gradient(90deg, ${SPEED_COLOR_STOPS.map((stop) => `rgb(${stop})`)})`;
  appendElement(legend, "span", { textContent: `${maxSpeed} m/s` });
  appendElement(panel, "h3", { textContent: "G-g diagram, with the friction circle" });
  const diagramCanvas = appendElement(panel, "canvas", { className: "g-g-diagram" });
  const gapChart = new Chart(panel, "Seconds behind", ({ gaps }, step) => gaps.getRow(step).gaps_s, baselineNames);

  function drawDiagram(step) {
    const { context, width, height } = resetCanvas(diagramCanvas);
    const scale = height / (2 * diagramExtent);
    const toPixels = ([lateral, longitudinal]) => [width / 2 - scale * lateral, height / 2 - scale * longitudinal];
    strokePolyline(context, [[0, height / 2], [width, height / 2]], COLORS.grid, 1);
    for (const [lateral, color] of [[0, COLORS.grid], [-lateralLimit, `${COLORS.failure}88`], [lateralLimit, `${COLORS.failure}88`]]) {
      strokePolyline(context, [toPixels([lateral, -diagramExtent]), toPixels([lateral, diagramExtent])], color, 1);
    }
    context.beginPath();
    context.arc(width / 2, height / 2, scale * grip, 0, 2 * Math.PI);
    context.strokeStyle = COLORS.obstacle;
    context.stroke();
    for (let index = 0; index <= step; index++) fillCircle(context, toPixels(accelerations[index]), 1.3, colors[index]);
    const [lateral, longitudinal] = accelerations[Math.floor(step)];
    fillCircle(context, toPixels([lateral, longitudinal]), 4, COLORS.highlight);
    context.fillStyle = COLORS.label;
    ["forward", longitudinal.toFixed(1), "leftward", lateral.toFixed(1), "m/s²"].forEach((text, line) => {
      context.fillText(text, 6, 16 + 14 * line);
    });
  }

  return {
    ...groundScene,
    successLabel: "completed",
    loadEpisode(selectedEpisode) {
      episode = selectedEpisode;
      const states = episode.states.getRows();
      positions = states.map((state) => state.position_m);
      colors = states.map((state) => getSpeedColor(state.speed_m_s / maxSpeed));
      accelerations = episode.accelerations.getRows().map((row) => row.acceleration_m_s2);
      diagramExtent = DIAGRAM_MARGIN * Math.max(grip, findRange(accelerations.map(([, longitudinal]) => Math.abs(longitudinal)))[1]);
      groundScene.loadEpisode(episode);
      gapChart.loadEpisode(episode);
    },
    draw(step) {
      groundScene.draw(step);
      drawDiagram(step);
      gapChart.draw(step);
    },
  };
});
