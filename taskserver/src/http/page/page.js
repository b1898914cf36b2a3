// Polls /v1/status, and plots what it has seen since the page was opened.
"use strict";

const POLL_MS = 500;
const SPANS_S = [20, 60, 120, 300, 600];
const LABEL_WIDTH = 104;
const LINE_HEIGHT = 14;
const REASONS = {
  cores: "every core has a task",
  memory: "the next task does not fit in buf",
  descriptors: "the limit on open files (ulimit -n) allows no more tasks",
  ramp_up: "a program's memory is still being learnt",
  neighbours: "other processes hold the RAM",
  fair_share: "another job is owed the next core",
  draining: "the server is shutting down",
};

const samples = [];

function size(bytes) {
  const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}

function show(selector, text, tone) {
  const element = document.querySelector(selector);
  if (element.textContent !== String(text)) element.textContent = text;
  if (tone) element.className = `badge ${tone}`;
}

function add(parent, name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// `limits` are [tone, value, label], the highest first.
function plot(id, limits, valueOf, stateOf = () => "normal") {
  const svg = document.querySelector(`#${id} svg`);
  const [width, floor] = [svg.clientWidth - LABEL_WIDTH, svg.clientHeight - 20];
  const now = samples.at(-1).time;
  const span = SPANS_S.find((seconds) => seconds >= now - samples[0].time) ?? SPANS_S.at(-1);
  const top = Math.max(1, limits[0][1], ...samples.map(({ status }) => valueOf(status))) * 1.06;
  const x = (time) => width * (1 - (now - time) / span);
  const y = (value) => floor * (1 - value / top);

  svg.replaceChildren();
  for (let quarter = 0; quarter <= 4; quarter++) {
    const [at, ago] = [(width * quarter) / 4, (span * (4 - quarter)) / 4];
    const anchor = { 0: "start", 4: "end" }[quarter] ?? "middle";
    add(svg, "line", { x1: at, x2: at, y2: floor });
    add(svg, "text", { x: at, y: floor + 16, "text-anchor": anchor }, ago ? `${ago} s ago` : "now");
  }
  add(svg, "line", { x2: width, y1: floor, y2: floor });
  let band;
  samples.forEach(({ time, status }, index) => {
    const state = stateOf(status);
    if (state !== band?.state) band = { state, from: x(samples[index - 1]?.time ?? time) };
    if (state === "normal") return;
    band.rect ??= add(svg, "rect", { class: `band ${state}`, x: band.from, height: floor });
    band.rect.setAttribute("width", x(time) - band.from);
  });
  const points = samples.map(({ time, status }) => `${x(time)},${y(valueOf(status))}`).join(" ");
  add(svg, "polygon", { class: "use", points: `${x(samples[0].time)},${floor} ${points} ${width},${floor}` });
  add(svg, "polyline", { class: "edge", points });
  let labelled = -Infinity;
  for (const [tone, value, label] of limits) {
    const group = add(svg, "g", { class: `limit ${tone}` });
    labelled = Math.max(y(value) + 4, labelled + LINE_HEIGHT);
    add(group, "line", { x2: width, y1: y(value), y2: y(value) });
    add(group, "text", { x: width + 8, y: labelled }, label);
  }
}

function render({ node, cores, memory, pools, tasks, jobs, waiting, scratch_bytes, spilled_bytes }) {
  document.title = `${node} · Plimsoll`;
  show("#node", node);
  show("#machine", `${count(cores.total, "core")} (${cores.source}) · ${size(memory.total_bytes)} (${memory.source})`);
  if (waiting) show("#activity", `work is waiting: ${REASONS[waiting]}`, waiting === "cores" ? "map" : "scarce");
  else show("#activity", tasks.running ? "working" : "idle", tasks.running ? "map" : "normal");
  for (const [name, number] of Object.entries(tasks)) show(`#${name}`, number.toLocaleString("en"));
  show("#jobs", `for ${count(jobs, "job")}`);
  show("#scratch", size(scratch_bytes));
  show("#spilled", `${size(spilled_bytes)} spilled in all`);

  for (const [id, pool] of Object.entries(pools)) {
    show(`#${id} .badge`, pool.state, pool.state);
    show(`#${id} .aside`, `${size(pool.used_bytes)} now, ${size(pool.peak_bytes)} at peak`);
    const limit = (mark) => [mark, pool[`${mark}_bytes`], `${mark} ${size(pool[`${mark}_bytes`])}`];
    plot(id, ["max", "high", "low"].map(limit), (at) => at.pools[id].used_bytes, (at) => at.pools[id].state);
  }
  show("#cores .aside", `${tasks.running} of ${cores.total}`);
  plot("cores", [["all", cores.total, count(cores.total, "core")]], (at) => at.tasks.running);
}

async function poll() {
  const answer = fetch("v1/status", { signal: AbortSignal.timeout(5000) });
  const status = await answer.then((response) => response.json()).catch(() => null);
  setTimeout(poll, POLL_MS);
  if (!status) return show("#activity", "no answer: the server or its job has ended", "failed");
  const time = performance.now() / 1000;
  samples.push({ time, status });
  while (time - samples[0].time > SPANS_S.at(-1)) samples.shift();
  render(status);
}

poll();
