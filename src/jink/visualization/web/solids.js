// Draws boxes, cylinders and spheres with WebGL 2, whose depth buffer resolves solids that intersect.
//
// A solid is a row of `SOLID_SPEC` in `geometry/solids.py`: {center_m, axes, half_size_m, kind}.

const SOLID_KINDS = { box: 0, cylinder: 1, sphere: 2 };
const IDENTITY_AXES = [1, 0, 0, 0, 1, 0, 0, 0, 1];
const MESH_SEGMENT_COUNT = 20;
const VERTEX_ATTRIBUTES = ["position", "normal"];
const INSTANCE_ATTRIBUTES = ["center", "xAxis", "yAxis", "zAxis", "halfSize"];
const VECTOR_BYTES = 3 * Float32Array.BYTES_PER_ELEMENT;

const VERTEX_SHADER = `#version 300 es
  in vec3 ${[...VERTEX_ATTRIBUTES, ...INSTANCE_ATTRIBUTES].join(", ")};
  uniform vec3 eye, lens; // lens: the focal length over the half width and the half height, and the near depth
  uniform mat3 cameraAxes; // right, up and backward
  out vec3 worldPosition, worldNormal;
  void main() {
    mat3 rotation = mat3(xAxis, yAxis, zAxis);
    worldPosition = center + rotation * (halfSize * position);
    worldNormal = rotation * normal;
    vec3 local = (worldPosition - eye) * cameraAxes;
    gl_Position = vec4(lens.xy * local.xy, -local.z - 2.0 * lens.z, -local.z);
  }`;

const FRAGMENT_SHADER = `#version 300 es
  precision highp float;
  in vec3 worldPosition, worldNormal;
  uniform vec3 eye, subject, color, background;
  uniform float cutoutRadius, gridContrast;
  out vec4 fragmentColor;
  const vec3 LIGHT = normalize(vec3(-0.5, 0.6, 0.65));
  const float FOG_PER_M = 0.045;
  void main() {
    vec3 lineOfSight = subject - eye;
    float fraction = dot(worldPosition - eye, lineOfSight) / dot(lineOfSight, lineOfSight);
    if (fraction < 1.0 && distance(worldPosition, eye + fraction * lineOfSight) < cutoutRadius) discard;
    vec3 unitNormal = normalize(gl_FrontFacing ? worldNormal : -worldNormal);
    vec3 gridOffsets = abs(fract(worldPosition - 0.5) - 0.5) / max(fwidth(worldPosition), 1e-6) + 2.0 * abs(unitNormal);
    float gridLine = 1.0 - min(min(gridOffsets.x, gridOffsets.y), min(gridOffsets.z, 1.0));
    vec3 shaded = color * (0.85 + 0.35 * dot(unitNormal, LIGHT)) * (1.0 + gridContrast * gridLine);
    float fog = max(distance(worldPosition, eye) - length(lineOfSight), 0.0) * FOG_PER_M;
    fragmentColor = vec4(mix(background, shaded, exp(-fog)), 1.0);
  }`;

/** Returns the triangles of the surface of revolution about z of `bands`, each a pair of [radius, z, normal's elevation]. */
function revolveProfile(bands, segmentCount, isFaceted = false) {
  return bands.flatMap(([lower, upper]) =>
    Array.from({ length: segmentCount }, (_, segment) => {
      const toAzimuth = (fraction) => (2 * Math.PI * (segment + fraction - 0.5)) / segmentCount;
      const makeVertex = ([radius, z, elevation], side) => [
        ...addScaled([0, 0, z], computeDirection(toAzimuth(side), 0), radius),
        ...computeDirection(toAzimuth(isFaceted ? 0.5 : side), elevation),
      ];
      const corners = [makeVertex(lower, 0), makeVertex(lower, 1), makeVertex(upper, 1), makeVertex(upper, 0)];
      return [0, 1, 2, 0, 2, 3].flatMap((corner) => corners[corner]);
    }).flat(),
  );
}

/** Returns the vertices of a box, a cylinder and a sphere with half sizes of 1, in the order of `SOLID_KINDS`. */
function createUnitMeshes() {
  const down = -Math.PI / 2;
  const makePrismBands = (radius) => [
    [[0, -1, down], [radius, -1, down]],
    [[radius, -1, 0], [radius, 1, 0]],
    [[radius, 1, -down], [0, 1, -down]],
  ];
  const makeSpherePoint = (index) => {
    const elevation = down + (2 * Math.PI * index) / MESH_SEGMENT_COUNT;
    return [Math.cos(elevation), Math.sin(elevation), elevation];
  };
  const sphereBands = Array.from({ length: MESH_SEGMENT_COUNT / 2 }, (_, index) => [index, index + 1].map(makeSpherePoint));
  return [
    revolveProfile(makePrismBands(Math.SQRT2), 4, true),
    revolveProfile(makePrismBands(1), MESH_SEGMENT_COUNT),
    revolveProfile(sphereBands, MESH_SEGMENT_COUNT),
  ];
}

const makeAlignedSolid = (kind, center_m, half_size_m) => ({ kind, center_m, half_size_m, axes: IDENTITY_AXES });
const parseColor = (color) => color.match(/\w\w/g).map((digits) => parseInt(digits, 16) / 255);

class SolidRenderer {
  #gl;
  #program;
  #meshes;

  /** Returns a renderer, or null if the browser has no WebGL 2. */
  static create() {
    const gl = document.createElement("canvas").getContext("webgl2");
    return gl && new SolidRenderer(gl);
  }

  constructor(gl) {
    this.#gl = gl;
    this.#program = gl.createProgram();
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.#program, shader);
    }
    gl.linkProgram(this.#program);
    if (!gl.getProgramParameter(this.#program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(this.#program));
    gl.useProgram(this.#program);
    gl.enable(gl.DEPTH_TEST);
    gl.enable(gl.CULL_FACE);
    this.#meshes = createUnitMeshes().map((values) => this.#createBuffer(values, VERTEX_ATTRIBUTES));
  }

  /** Uploads `solids`, and returns the value for `batch` in a layer of `draw`. */
  createBatch(solids) {
    return this.#meshes.map((_, kind) => {
      const rows = solids.filter((solid) => solid.kind === kind);
      return this.#createBuffer(rows.flatMap((row) => [...row.center_m, ...row.axes, ...row.half_size_m]), INSTANCE_ATTRIBUTES);
    });
  }

  /**
   * Draws `layers` over the whole canvas of `view`. A layer has:
   *   batch          the result of `createBatch`
   *   colors         one for each kind of solid, or one for all
   *   maxCount       the number of leading solids of each kind to draw
   *   cutoutRadius   surfaces within this distance of the line of sight to `subject` are omitted
   *   gridContrast   the relative brightness of lines at whole meters
   *   isInsideOut    whether to draw the inner faces, and not the outer ones
   */
  draw(view, subject, layers) {
    if (!view.context.canvas.width || !view.context.canvas.height) return; // `drawImage` throws for an empty canvas
    const gl = this.#gl;
    const { eye, axes, focalLength, width, height, nearDepth } = view.projection;
    const getUniform = (name) => gl.getUniformLocation(this.#program, name);
    for (const key of ["width", "height"]) {
      if (gl.canvas[key] !== view.context.canvas[key]) gl.canvas[key] = view.context.canvas[key];
    }
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    const lens = [(2 * focalLength) / width, (2 * focalLength) / height, nearDepth];
    for (const [name, value] of Object.entries({ eye, lens, subject, background: parseColor(COLORS.background) })) {
      gl.uniform3fv(getUniform(name), value);
    }
    gl.uniformMatrix3fv(getUniform("cameraAxes"), false, axes.flat());
    for (const { batch, colors, maxCount = Infinity, cutoutRadius = 0, gridContrast = 0, isInsideOut = false } of layers) {
      gl.cullFace(isInsideOut ? gl.FRONT : gl.BACK);
      gl.uniform1f(getUniform("cutoutRadius"), cutoutRadius);
      gl.uniform1f(getUniform("gridContrast"), gridContrast);
      batch.forEach((instances, kind) => {
        if (!instances.count) return;
        gl.uniform3fv(getUniform("color"), parseColor(colors[kind % colors.length]));
        this.#bindBuffer(this.#meshes[kind], 0);
        this.#bindBuffer(instances, 1);
        gl.drawArraysInstanced(gl.TRIANGLES, 0, this.#meshes[kind].count, Math.min(instances.count, maxCount));
      });
    }
    view.context.drawImage(gl.canvas, 0, 0, width, height);
  }

  #createBuffer(values, attributes) {
    const gl = this.#gl;
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(values), gl.STATIC_DRAW);
    return { buffer, attributes, count: values.length / (3 * attributes.length) };
  }

  #bindBuffer({ buffer, attributes }, divisor) {
    const gl = this.#gl;
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    attributes.forEach((name, index) => {
      const location = gl.getAttribLocation(this.#program, name);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, 3, gl.FLOAT, false, VECTOR_BYTES * attributes.length, VECTOR_BYTES * index);
      gl.vertexAttribDivisor(location, divisor);
    });
  }
}
