// The timeline and the list of events, bookmarks, and the controls of a replay.

import { attempt, byId, element, setText, toast } from "/web/dom.js";
import { clamp, clockText } from "/web/numbers.js";
import { MARK_COLOURS, dot } from "../map/colours.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16, 64];
const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400, 604800];
const TICK_PX = 70;
const MARK_PX = 3; // of marks of one kind that are nearer than this, one is drawn
const LEAST_SPAN_S = 600; // a long exercise shows this much at first, and twice as much whenever it is used up
const LEAD_S = 3; // a replay goes to this long before a mark
const LIST_LIMIT = 100;

export function showTimeline(exercise, map) {
  const { socket } = exercise;
  let marks = [];
  let span = [0, 1]; // s
  let isScrubbing = false;
  let shownSpeed = 1;
  const shareOf = (time) => clamp((time - span[0]) / Math.max(span[1] - span[0], 1e-6), 0, 1);
  const placed = (node, time) => {
    node.style.left = `${100 * shareOf(time)}%`;
    return node;
  };
  const describe = ({ kind, entities, text }) => {
    const who = kind === "collision" ? ` of ${entities.map((id) => exercise.idText(id)).join(" and ")}` : "";
    if (kind === "bookmark" && text) return text;
    return `${kind[0].toUpperCase()}${kind.slice(1)}${who}${text && `: ${text}`}`;
  };

  const visit = attempt(async (mark) => {
    if (mark.x !== null && mark.y !== null) map.lookAt(mark.x, mark.y);
    if (mark.entities.length) exercise.select(mark.entities[0]);
    map.flash([mark]);
    if (exercise.replay) await socket.ask("seek", { time: Math.max(mark.time - LEAD_S, exercise.replay.begins) });
  });

  function layOut() {
    const width = byId("timeline").clientWidth;
    const every = TICKS_S.find((seconds) => (seconds / (span[1] - span[0])) * width >= TICK_PX) ?? TICKS_S.at(-1);
    const ticks = [];
    for (let time = Math.ceil(span[0] / every) * every; time <= span[1] + 1e-6; time += every) {
      ticks.push(placed(element("span", clockText(time)), time));
    }
    byId("ticks").replaceChildren(...ticks);
    const apart = new Map(
      marks.map((mark) => [`${mark.kind} ${Math.round((shareOf(mark.time) * width) / MARK_PX)}`, mark]),
    );
    const pins = [...apart.values()].map((mark) => {
      const title = `${clockText(mark.time)} ${describe(mark)}`;
      const pin = element(`button.${mark.kind}`, { title, ariaLabel: title, tabIndex: -1, onclick: () => visit(mark) });
      pin.style.color = MARK_COLOURS[mark.kind];
      return placed(pin, mark.time);
    });
    byId("marks").replaceChildren(...pins);
  }

  function list() {
    const bookmarks = marks.filter(({ kind }) => kind === "bookmark");
    const others = marks.filter(({ kind }) => kind !== "bookmark").slice(-LIST_LIMIT);
    const rows = [...bookmarks, ...others]
      .sort((one, other) => other.time - one.time)
      .map((mark) => {
        const parts = [
          dot(MARK_COLOURS[mark.kind]),
          element("time", clockText(mark.time)),
          element("span", describe(mark)),
        ];
        return element("button.link", { onclick: () => visit(mark) }, ...parts);
      });
    byId("events").replaceChildren(...(rows.length ? rows : [element("p.muted", "Nothing so far.")]));
  }

  exercise.on("marks", (message) => {
    marks = message.marks;
    layOut();
    list();
  });
  exercise.on("health replay", () => {
    const { health, replay } = exercise;
    if (!health) return;
    const grown = LEAST_SPAN_S * 2 ** Math.max(Math.ceil(Math.log2(health.time / LEAST_SPAN_S)), 0);
    const liveEnd = health.duration !== null && health.duration <= 6 * grown ? health.duration : grown;
    const wanted = replay ? [replay.begins, replay.ends] : [0, liveEnd];
    byId("replay").hidden = byId("seek").hidden = !replay;
    if (String(wanted) !== String(span)) {
      span = wanted;
      Object.assign(byId("seek"), { min: span[0], max: span[1] });
      layOut();
      list();
    }
    byId("elapsed").style.width = `${100 * shareOf(replay?.time ?? health.time)}%`;
    if (!replay) return;
    if (!isScrubbing) byId("seek").value = replay.time;
    setText(byId("play"), isPlaying() ? "Pause" : "Play");
    if (replay.speed && replay.speed !== shownSpeed) showSpeeds((shownSpeed = replay.speed));
  });
  new ResizeObserver(layOut).observe(byId("timeline"));

  const isAtEnd = () => exercise.replay.time >= exercise.replay.ends;
  const isPlaying = () => exercise.replay.speed > 0 && !isAtEnd();
  showSpeeds(shownSpeed);
  byId("play").onclick = attempt(() => {
    const speed = isPlaying() ? 0 : Number(byId("replay-speed").value);
    return socket.ask("seek", { speed, time: isAtEnd() ? exercise.replay.begins : null });
  });
  byId("replay-speed").onchange = attempt(
    ({ target }) => isPlaying() && socket.ask("seek", { speed: Number(target.value) }),
  );
  byId("seek").oninput = () => (isScrubbing = true);
  byId("seek").onchange = attempt(({ target }) =>
    socket.ask("seek", { time: target.valueAsNumber }).finally(() => (isScrubbing = false)),
  );

  const setBookmark = attempt(async () => {
    const state = socket.newest.get("selected")?.id === exercise.selected && socket.newest.get("selected").state;
    const where = state
      ? { entity: exercise.selected, place: [state.x, state.y] }
      : { place: [map.camera.x, map.camera.y] };
    await socket.ask("bookmark", { text: byId("bookmark-text").value.trim(), ...where });
    byId("bookmark-text").value = "";
    toast("The bookmark is set.");
  });
  byId("bookmark").onclick = setBookmark;
  byId("bookmark-text").onkeydown = ({ key }) => void (key === "Enter" && setBookmark());
}

function showSpeeds(chosen) {
  const speeds = [...new Set([...SPEEDS, chosen])].sort((one, other) => one - other);
  const options = speeds.map((speed) => new Option(`${+speed.toPrecision(3)}×`, speed, false, speed === chosen));
  byId("replay-speed").replaceChildren(...options);
}
