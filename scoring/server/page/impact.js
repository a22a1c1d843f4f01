// Learnt impact: a plot for each metric and hardware class.

import { element, fillSection, setText, shape } from "./elements.js";
import { amount } from "./figures.js";

const MOST_PLOTS = 48;
// From the middle of the picture: its edges, and how far the data reaches.
const RIGHT = 100;
const BOTTOM = 50;
const ACROSS = 95;
const UP = 45;
const DOT = 1.5;
// Between a label and an axis or an edge.
const GAP = 2;
const TEXT_HEIGHT = 6;

// For one core, GiB or device. Null where a pod is charged by other figures, or not at all.
const charged = (entry, figures) => (entry.auto ? figures.cautious : figures.configured);

function plot(entry, unit) {
  const { points, perRequest } = entry;
  const reach = (values) => Math.max(...values.map(Math.abs)) || 1;
  const cores = reach(points.map(([use]) => use));
  const rise = reach([...points.map(([, change]) => change), perRequest.cpu.likely * cores]);
  const slopes = { fitted: perRequest.cpu.likely, charged: charged(entry, perRequest.cpu) };
  const lines = Object.entries(slopes)
    .filter(([, slope]) => slope !== null)
    .map(([name, slope]) => {
      const end = (UP * slope * cores) / rise;
      return shape("line", { class: name, x1: -ACROSS, y1: end, x2: ACROSS, y2: -end });
    });
  const dots = points.map(([use, change]) => shape("circle", { cx: (ACROSS * use) / cores, cy: (-UP * change) / rise, r: DOT }));
  return shape(
    "svg",
    { viewBox: `${-RIGHT} ${-BOTTOM} ${2 * RIGHT} ${2 * BOTTOM}`, role: "img", "aria-label": "Change in the metric against change in CPU use" },
    shape("path", { class: "axes", d: `M${-RIGHT} 0H${RIGHT}M0 ${-BOTTOM}V${BOTTOM}` }),
    shape("text", { x: RIGHT - GAP, y: GAP + TEXT_HEIGHT, "text-anchor": "end" }, `+${amount(cores, "cores")}`),
    shape("text", { x: GAP - RIGHT, y: -GAP }, `−${amount(cores, "cores")}`),
    shape("text", { x: -GAP, y: GAP + TEXT_HEIGHT - BOTTOM, "text-anchor": "end" }, `+${amount(rise, unit)}`),
    shape("text", { x: GAP, y: BOTTOM - GAP }, `−${amount(rise, unit)}`),
    ...dots,
    ...lines,
  );
}

function figure({ name, hardwareClass, entry, unit }) {
  const lines = Object.entries(entry.perRequest).map(([resource, each]) => {
    const doubt = `at most ${amount(each.cautious, unit)}${each.sure ? "" : ", unsure"}`;
    const configured = each.configured === null ? "" : `; configured ${amount(each.configured, unit)}`;
    return element("div", "", `${resource}: ${amount(each.likely, unit)} (${doubt})${configured}`);
  });
  const use = entry.auto ? "In use" : "Not in use";
  const basis = `${use}. Lags ${amount(entry.lagSeconds, "s")}. ${entry.observations} observations.`;
  const caption = element("figcaption", "", element("b", "", name), ` on ${hardwareClass}`, ...lines);
  const picture = entry.points.length && entry.perRequest.cpu ? [plot(entry, unit)] : [];
  return element("figure", "", caption, element("p", "hint", basis), ...picture);
}

export function showImpact(report) {
  const entries = ["clusterMetrics", "metrics"].flatMap((section) =>
    Object.entries(report[section]).flatMap(([name, byClass]) =>
      Object.entries(byClass).map(([hardwareClass, entry]) => ({ name, hardwareClass, entry, unit: report.units[section][name] })),
    ),
  );
  setText("history", `History was ${report.history}.`);
  fillSection("plots", entries.slice(0, MOST_PLOTS).map(figure), { total: entries.length });
}
