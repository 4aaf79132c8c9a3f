// Colors, canvas primitives and DOM helpers that all scenes use. Lengths are in meters or CSS pixels.

/** Colors as #rrggbb, so that two more hexadecimal digits set an opacity. */
const COLORS = {
  background: "#10161f",
  floor: "#141c28",
  grid: "#223044",
  axis: "#34465f",
  obstacle: "#55657c",
  obstacleShadow: "#435166",
  movingObstacle: "#a78bfa",
  label: "#9aa9bf",
  highlight: "#f1f5f9",
  vehicle: "#5eead4",
  trail: "#2f9e8f",
  recentTrail: "#3cc7b4",
  beam: "#6ea8e0",
  beamHit: "#ffb454",
  thrust: "#ffb454",
  goal: "#f472b6",
  failure: "#ff5d73",
};

const getElement = (id) => document.getElementById(id);

function appendElement(parent, tagName, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tagName), properties));
}

/**
 * Appends a labeled bar to `parent` for each label.
 * Returns a function for each bar, which sets its filled fraction, its text and whether it is selected.
 */
function appendBars(parent, labels) {
  return labels.map((label) => {
    const row = appendElement(parent, "div", { className: "bar" });
    appendElement(row, "span", { textContent: label });
    const track = appendElement(row, "i");
    const output = appendElement(row, "output");
    return (fraction, text, isSelected = false) => {
      track.style.setProperty("--fill", `${100 * fraction}%`);
      output.textContent = text;
      row.classList.toggle("selected", isSelected);
    };
  });
}

/** Appends a bar for each field of a car's continuous action. Returns a function that shows an action. */
function appendCommandBars(parent, commands) {
  const barSetters = appendBars(parent, commands.map(({ label }) => label));
  return (action) => {
    commands.forEach(({ field, limit }, index) => barSetters[index](Math.abs(action[field]) / limit, action[field].toFixed(2)));
  };
}

/** Resizes and clears `canvas`. Returns its context, which draws in CSS pixels, and its CSS size. */
function resetCanvas(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.lineJoin = "round";
  context.lineCap = "round";
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { context, width, height };
}

function buildPath(context, points) {
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
}

function strokePolyline(context, points, color, lineWidth) {
  buildPath(context, points);
  context.strokeStyle = color;
  context.lineWidth = lineWidth;
  context.stroke();
}

function fillPolygon(context, points, color) {
  buildPath(context, points);
  context.fillStyle = color;
  context.fill();
}

function fillCircle(context, [x, y], radius, color) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = color;
  context.fill();
}

const clamp = (value, min, max) => Math.max(min, Math.min(value, max));

/** Returns the minimum and the maximum of `values`, which may be too many to spread as arguments. */
function findRange(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}
