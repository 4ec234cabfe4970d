// The selected entity's speed over the last minute, in the colours of its contexts.

import { KMH } from "/web/numbers.js";

const SPAN_S = 60;
const GAP_S = 20; // samples further apart than this are not joined
const STEP_KMH = 20;
const [LEFT_PX, BOTTOM_PX, TOP_PX] = [24, 16, 6];

export class Trace {
  /** Each is [seconds, m/s, the context's number], oldest first. */
  samples = [];

  add(time, speed, context) {
    const earlier = this.samples.filter(([at]) => at < time && at >= time - SPAN_S);
    this.samples = [...earlier, [time, speed, context]];
  }

  draw(canvas, now, colourOf) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    const samples = this.samples.filter(([time]) => time >= now - SPAN_S && time <= now);
    const top =
      STEP_KMH * Math.max(Math.ceil((KMH * Math.max(...samples.map(([, speed]) => Math.abs(speed)))) / STEP_KMH), 2);
    const floor = height - BOTTOM_PX;
    const across = (time) => width - ((now - time) / SPAN_S) * (width - LEFT_PX);
    const up = (kmh) => floor - (kmh / top) * (floor - TOP_PX);

    Object.assign(context, { font: "10px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
    for (const kmh of [0, top / 2, top]) {
      context.fillStyle = "#303d4e";
      context.fillRect(LEFT_PX, Math.round(up(kmh)), width, 1);
      context.fillStyle = "#94a2b4";
      context.fillText(kmh, LEFT_PX - 5, up(kmh));
    }
    context.fillText("now", width, height - 5);
    context.textAlign = "left";
    context.fillText(`${SPAN_S} s ago`, LEFT_PX, height - 5);

    Object.assign(context, { lineWidth: 2, lineJoin: "round", lineCap: "round" });
    for (const run of runsOf(samples)) {
      context.strokeStyle = context.fillStyle = colourOf(run[0][2]);
      context.beginPath();
      for (const [time, speed] of run) context.lineTo(across(time), up(KMH * Math.abs(speed)));
      context.stroke();
      context.lineTo(across(run.at(-1)[0]), floor);
      context.lineTo(across(run[0][0]), floor);
      context.globalAlpha = 0.16;
      context.fill();
      context.globalAlpha = 1;
    }
  }
}

/** Stretches of one context, each of which ends where the next begins. */
function runsOf(samples) {
  const runs = [];
  for (const sample of samples) {
    const run = runs.at(-1);
    const isJoined = run && sample[0] - run.at(-1)[0] <= GAP_S;
    if (isJoined) run.push(sample);
    if (!isJoined || sample[2] !== run[0][2]) runs.push([sample]);
  }
  return runs;
}
