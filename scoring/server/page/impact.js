// Learnt impact: a plot for each metric and hardware class.

import { byId, element, number, shape } from "./elements.js";

const REFRESH_MS = 5000;
const MOST_PLOTS = 48;

function plot(points, cpu) {
  const reach = (values) => Math.max(...values.map(Math.abs)) || 1;
  const cores = reach(points.map(([use]) => use));
  const rise = reach([...points.map(([, change]) => change), cpu.likely * cores]);
  const line = (name, slope) => {
    const end = (45 * slope * cores) / rise;
    return shape("line", { class: name, x1: -95, y1: end, x2: 95, y2: -end });
  };
  const dots = points.map(([use, change]) =>
    shape("circle", { cx: (95 * use) / cores, cy: (-45 * change) / rise, r: 1.5 }),
  );
  return shape(
    "svg",
    { viewBox: "-100 -50 200 100", role: "img", "aria-label": "Change in the metric against change in CPU use" },
    shape("path", { class: "axes", d: "M-100 0H100M0-50V50" }),
    shape("text", { x: 98, y: 9, "text-anchor": "end" }, `+${number(cores)} cores`),
    shape("text", { x: -2, y: -42, "text-anchor": "end" }, `+${number(rise)}`),
    ...dots,
    line("fitted", cpu.likely),
    line("cautious", cpu.cautious),
  );
}

function figure([name, kind, entry]) {
  const lines = Object.entries(entry.perRequest).map(([resource, each]) => {
    const doubt = `at most ${number(each.cautious)}${each.sure ? "" : ", unsure"}`;
    const configured = each.configured === null ? "" : `; configured ${number(each.configured)}`;
    return element("div", "", `${resource}: ${number(each.likely)} (${doubt})${configured}`);
  });
  const use = entry.auto ? "In use" : "Not in use";
  const basis = `${use}. Lags ${number(entry.lagSeconds)} s. ${entry.observations} observations.`;
  const caption = element("figcaption", "", element("b", "", name), ` on ${kind}`, ...lines);
  const picture = entry.points.length && entry.perRequest.cpu ? [plot(entry.points, entry.perRequest.cpu)] : [];
  return element("figure", "", caption, element("p", "hint", basis), ...picture);
}

async function refresh() {
  const reply = await fetch("v1/impact", { signal: AbortSignal.timeout(10000) }).catch(() => null);
  if (!reply?.ok) return; // The ranking says what is wrong.
  const report = await reply.json();
  const entries = [report.clusterMetrics, report.metrics]
    .flatMap(Object.entries)
    .flatMap(([name, kinds]) => Object.entries(kinds).map((entry) => [name, ...entry]));
  const more = entries.length > MOST_PLOTS ? ` Showing ${MOST_PLOTS} of ${entries.length}.` : "";
  byId("learnt").hidden = !entries.length;
  byId("history").textContent = `History was ${report.history}.${more}`;
  byId("plots").replaceChildren(...entries.slice(0, MOST_PLOTS).map(figure));
}

setInterval(() => document.hidden || refresh(), REFRESH_MS);
refresh();
