// Charts of what each replica uses, drawn by Chart.js.

import { routeOf } from "../address.js";
import { ask } from "../api.js";
import { byId, make, redraw, setText, tableRow } from "../dom.js";
import { formatBytes, formatClock } from "../format.js";
import { ranksOf } from "../wording.js";
import { COLOURS } from "./start-up.js";

/** @import {Visit} from "./visit.js" */

/**
 * @typedef {{name: string, problem?: string, millicores?: number, memory?: number, memory_limit?: number, peak_memory?: number,
 *   gpus?: {index: string, busy_percent?: number, memory?: number}[]}} Reading
 * @typedef {{time: string, replicas: Reading[]}} Sample
 */

const MOST_SAMPLES = 1800;
const MOST_LINES = 64;
const MIB = 1 << 20;
/**
 * By the id of its canvas: the names and values that a reading adds to a chart, and how a value is written. An axis has
 * round numbers of `unit`, and reaches at least up to `least` of them.
 * @type {Record<string, {values: (each: Reading) => [string, number | undefined][], write: (value: number) => string, unit: number, least: number}>}
 */
const CHARTS = {
  cpu: { values: (each) => [[each.name, each.millicores]], write: (value) => `${Number((value / 1000).toFixed(3))} cores`, unit: 1, least: 100 },
  memory: { values: (each) => [[each.name, each.memory]], write: formatBytes, unit: MIB, least: 10 },
  gpu: { values: (each) => (each.gpus ?? []).map((gpu) => [`${each.name}, GPU ${gpu.index}`, gpu.busy_percent]), write: (value) => `${value}%`, unit: 1, least: 100 },
  "gpu-memory": { values: (each) => (each.gpus ?? []).map((gpu) => [`${each.name}, GPU ${gpu.index}`, gpu.memory]), write: formatBytes, unit: MIB, least: 10 },
};

/** It is loaded when it is first needed. @type {Promise<any> | undefined} */
let library;
function loadLibrary() {
  return (library ??= new Promise((loaded, failed) => {
    const script = document.head.appendChild(make("script", { src: "lib/chart.min.js" }));
    script.onload = () => loaded(/** @type {any} */ (globalThis).Chart);
    script.onerror = () => {
      library = undefined;
      failed(new Error("the server cannot be reached"));
    };
  }));
}

/** @param {any} Chart @param {string} id @param {Sample[]} samples */
function drawChart(Chart, id, samples) {
  const { values, unit, least } = CHARTS[id];
  const write = (/** @type {number} */ units) => CHARTS[id].write(units * unit);
  /** @type {Map<string, {x: number, y: number}[]>} */
  const lines = new Map();
  for (const { time, replicas } of samples) {
    for (const [name, y] of replicas.flatMap(values)) {
      if (y === undefined || (!lines.has(name) && lines.size === MOST_LINES)) continue;
      if (!lines.has(name)) lines.set(name, []);
      lines.get(name)?.push({ x: Date.parse(time), y: y / unit });
    }
  }
  const canvas = byId(`chart-${id}`);
  const figure = canvas.closest("figure") ?? canvas;
  figure.hidden = !lines.size;
  const chart = Chart.getChart(canvas) ?? new Chart(canvas, { type: "line", data: {} });
  const { color, borderColor } = getComputedStyle(figure);
  const axis = (/** @type {(value: number) => string} */ callback) => ({ type: "linear", grid: { color: borderColor }, ticks: { color, callback, maxTicksLimit: 6, maxRotation: 0 } });
  const [first, last] = [samples[0], samples.at(-1)].map((sample) => Date.parse(sample?.time ?? ""));
  chart.data.datasets = [...lines].map(([label, data], at) => {
    const colour = COLOURS[at % COLOURS.length];
    return { label, data, borderColor: colour, backgroundColor: colour, borderWidth: 2, pointRadius: data.length < 20 ? 2 : 0 };
  });
  chart.options = {
    animation: false,
    parsing: false,
    maintainAspectRatio: false,
    interaction: { mode: "nearest", intersect: false },
    scales: { x: { ...axis(formatClock), min: Math.min(first, last - 30_000) || 0, max: last || 1 }, y: { ...axis(write), beginAtZero: true, suggestedMax: least } },
    plugins: {
      legend: { display: lines.size <= 2 * COLOURS.length, labels: { color, boxWidth: 10, boxHeight: 10 } },
      tooltip: {
        callbacks: {
          title: (/** @type {any[]} */ [item]) => formatClock(item.parsed.x),
          label: (/** @type {any} */ item) => `${item.dataset.label}: ${write(item.parsed.y)}`,
        },
      },
    },
  };
  chart.update();
}

/** @param {Reading} reading */
function rowOf({ name, problem, millicores, memory, memory_limit, peak_memory, gpus = [] }) {
  const amounts = [memory, memory_limit, peak_memory].map((bytes) => (bytes ? formatBytes(bytes) : "–"));
  const ofGpus = gpus.map((gpu) => `${gpu.index}: ${gpu.busy_percent ?? "–"}%`).join(", ");
  return tableRow([name, millicores === undefined ? "–" : CHARTS.cpu.write(millicores), ...amounts, problem ?? (ofGpus || "–")]);
}

/** @param {Visit} visit @param {AbortSignal} signal */
export async function updateUsage(visit, signal) {
  const { job, samples } = visit;
  let note = "This run has ended, and only its peaks of memory are kept.";
  if (!job?.ended) {
    const newer = await ask(routeOf(visit.address, "/usage", { after: samples.at(-1)?.time }), { signal });
    samples.push(...newer.samples);
    samples.splice(0, samples.length - MOST_SAMPLES);
    note = newer.problem ? `Nothing could be measured: ${newer.problem}.` : "The charts begin when someone first opens them.";
  }
  const Chart = await loadLibrary();
  signal.throwIfAborted();
  for (const id of Object.keys(CHARTS)) drawChart(Chart, id, samples);
  const peaks = job?.ended ? ranksOf(job).map(({ name, peak_memory }) => ({ name, peak_memory })) : null;
  redraw(byId("readings"), (peaks ?? samples.at(-1)?.replicas ?? []).slice(0, 500).map(rowOf));
  setText("tab-note", note);
}
