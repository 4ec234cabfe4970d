// WebGL. All lighting is worked out for each vertex, so that a software renderer has next to nothing to do for a pixel.

import { GLOW, PAINTED, PLAIN, SKY, UNLIT, VERTEX_FLOATS, rgb } from "./mesh.js";

export const RANGE_M = 400; // where the haze hides everything
export const HAZE = rgb(0xcfdfea);
export const SUN = [-0.42, -0.55, 0.72];

const [NEAR_M, FAR_M] = [0.3, 3000];
const INSTANCE_FLOATS = 12;
const [WHITE, UNSCALED] = [[1, 1, 1], [1, 1, 1]];

const VERTEX_SHADER = `#version 300 es
layout(location = 0) in vec3 position;
layout(location = 1) in vec3 normal;
layout(location = 2) in vec4 surface; // colour, material
layout(location = 3) in vec4 place;   // from the eye, heading
layout(location = 4) in vec4 size;    // scale, pitch
layout(location = 5) in vec4 look;    // paint, lights
uniform mat4 camera;
out vec3 colour;

vec3 turned(vec3 v) {
  v.xz = mat2(cos(size.w), sin(size.w), -sin(size.w), cos(size.w)) * v.xz;
  v.xy = mat2(cos(place.w), sin(place.w), -sin(place.w), cos(place.w)) * v.xy;
  return v;
}

void main() {
  int material = int(surface.a);
  bool shines = material > 0 && (int(look.a) & material) != 0;
  vec3 at = place.xyz + turned(position * size.xyz), facing = turned(normal);
  colour = surface.rgb * (material == ${PAINTED} ? look.rgb : vec3(1));
  if (material == ${PLAIN} || material == ${PAINTED}) {
    float sun = max(dot(facing, vec3(${SUN})), 0.0);
    colour *= vec3(0.70, 0.72, 0.78) + 0.06 * facing.z + 0.05 * facing.x + sun * vec3(0.38, 0.34, 0.24);
  } else if (material > ${UNLIT} && !shines) {
    colour *= 0.3;
  }
  if (material != ${SKY} && !shines) {
    colour = mix(colour, vec3(${HAZE}), pow(min(length(at) / ${RANGE_M}.0, 1.0), 1.7));
  }
  gl_Position = material > ${GLOW} && !shines ? vec4(2, 2, 2, 1) : camera * vec4(at, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision mediump float;
in vec3 colour;
out vec4 pixel;
void main() { pixel = vec4(colour, 1); }`;

/** A mesh on the graphics card, and the copies of it that the next `draw` will show. */
class Model {
  #gl;
  #painter;
  #array;
  #buffers;
  #indexCount;
  #detailCount;
  #instances = [];

  constructor(painter, gl, mesh) {
    [this.#painter, this.#gl] = [painter, gl];
    [this.#indexCount, this.#detailCount] = [mesh.indices.length, mesh.detailIndices.length];
    gl.bindVertexArray((this.#array = gl.createVertexArray()));
    const [indices, vertices, instances] = (this.#buffers = [0, 1, 2].map(() => gl.createBuffer()));
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, indices);
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, new Uint32Array(mesh.indices.concat(mesh.detailIndices)), gl.STATIC_DRAW);
    gl.bindBuffer(gl.ARRAY_BUFFER, vertices);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(mesh.vertices), gl.STATIC_DRAW);
    [3, 3, 4].forEach((floats, at) => this.#attribute(at, floats, VERTEX_FLOATS, 3 * at, 0));
    gl.bindBuffer(gl.ARRAY_BUFFER, instances);
    [3, 4, 5].forEach((location, at) => this.#attribute(location, 4, INSTANCE_FLOATS, 4 * at, 1));
  }

  #attribute(location, floats, stride, offset, divisor) {
    const gl = this.#gl;
    gl.enableVertexAttribArray(location);
    gl.vertexAttribPointer(location, floats, gl.FLOAT, false, 4 * stride, 4 * offset);
    gl.vertexAttribDivisor(location, divisor);
  }

  add([x, y, z], { heading = 0, pitch = 0, scale = UNSCALED, paint = WHITE, lights = 0 } = {}) {
    const eye = this.#painter.eye; // taken off here, in double precision, so that nothing trembles far from the origin
    this.#instances.push(x - eye[0], y - eye[1], z - eye[2], heading, ...scale, pitch, ...paint, lights);
    return this;
  }

  draw(withDetail = true) {
    if (!this.#instances.length) return;
    const gl = this.#gl;
    gl.bindVertexArray(this.#array);
    gl.bindBuffer(gl.ARRAY_BUFFER, this.#buffers[2]);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(this.#instances), gl.STREAM_DRAW);
    const count = this.#indexCount + (withDetail ? this.#detailCount : 0);
    gl.drawElementsInstanced(gl.TRIANGLES, count, gl.UNSIGNED_INT, 0, this.#instances.length / INSTANCE_FLOATS);
    this.#instances.length = 0;
  }

  dispose() {
    this.#gl.deleteVertexArray(this.#array);
    for (const buffer of this.#buffers) this.#gl.deleteBuffer(buffer);
  }
}

export class Painter {
  eye = [0, 0, 0];
  #gl;
  #camera;
  #smoothing = null; // a multisampled framebuffer, and what it was made for
  #sight = { cos: 1, sin: 0, spread: 1 };

  constructor(gl) {
    this.#gl = gl;
    const program = gl.createProgram();
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    gl.useProgram(program);
    this.#camera = gl.getUniformLocation(program, "camera");
    gl.enable(gl.CULL_FACE);
  }

  model(mesh) {
    return new Model(this, this.#gl, mesh);
  }

  /** `spread` is the tangent of half the horizontal field of view. What is drawn first hides nothing. */
  begin({ eye, heading, pitch, spread }, width, height, samples) {
    const gl = this.#gl;
    this.#resize(width, height, samples);
    const [cos, sin, level, rise] = [Math.cos(heading), Math.sin(heading), Math.cos(pitch), Math.sin(pitch)];
    const [forward, right, up] = [[cos * level, sin * level, rise], [sin, -cos, 0], [-cos * rise, -sin * rise, level]];
    const depth = (FAR_M + NEAR_M) / (FAR_M - NEAR_M);
    const column = (at) => [right[at] / spread, (up[at] / spread) * (width / height), forward[at] * depth, forward[at]];
    gl.uniformMatrix4fv(this.#camera, false, [...[0, 1, 2].flatMap(column), 0, 0, -NEAR_M * (1 + depth), 0]);
    [this.eye, this.#sight] = [eye, { cos, sin, spread }];
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#smoothing?.framebuffer ?? null);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.disable(gl.DEPTH_TEST);
  }

  endBackdrop() {
    this.#gl.enable(this.#gl.DEPTH_TEST);
  }

  end() {
    const gl = this.#gl;
    if (!this.#smoothing) return;
    const { width, height } = gl.canvas;
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, null);
    gl.blitFramebuffer(0, 0, width, height, 0, 0, width, height, gl.COLOR_BUFFER_BIT, gl.NEAREST);
  }

  /** Whether anything within `radius` of a place could be in the picture. */
  sees(x, y, radius) {
    const { cos, sin, spread } = this.#sight;
    const [east, north] = [x - this.eye[0], y - this.eye[1]];
    const [ahead, aside] = [east * cos + north * sin, Math.abs(north * cos - east * sin)];
    return Math.hypot(east, north) - radius < RANGE_M && aside - ahead * spread < radius * Math.hypot(1, spread) + 3;
  }

  #resize(width, height, samples) {
    const gl = this.#gl;
    const old = this.#smoothing;
    gl.viewport(0, 0, width, height);
    if (gl.canvas.width === width && gl.canvas.height === height && (old?.samples ?? 0) === samples) return;
    Object.assign(gl.canvas, { width, height });
    old?.buffers.forEach((buffer) => gl.deleteRenderbuffer(buffer));
    gl.deleteFramebuffer(old?.framebuffer ?? null);
    this.#smoothing = null;
    if (!samples) return;
    const framebuffer = gl.createFramebuffer();
    gl.bindFramebuffer(gl.FRAMEBUFFER, framebuffer);
    const parts = [[gl.RGBA8, gl.COLOR_ATTACHMENT0], [gl.DEPTH_COMPONENT24, gl.DEPTH_ATTACHMENT]];
    const buffers = parts.map(([format, attachment]) => {
      const buffer = gl.createRenderbuffer();
      gl.bindRenderbuffer(gl.RENDERBUFFER, buffer);
      gl.renderbufferStorageMultisample(gl.RENDERBUFFER, samples, format, width, height);
      gl.framebufferRenderbuffer(gl.FRAMEBUFFER, attachment, gl.RENDERBUFFER, buffer);
      return buffer;
    });
    this.#smoothing = { framebuffer, buffers, samples };
  }
}
