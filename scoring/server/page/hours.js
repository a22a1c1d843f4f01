// Each budget's last hour, with its peak and its evictions marked.

import { element, fillSection, shape } from "./elements.js";
import { against, age, amount, title } from "./figures.js";

const WIDTH = 240;
const HEIGHT = 110;
// The plot's edges, within that.
const LEFT = 44;
const RIGHT = 236;
const TOP = 12;
const BOTTOM = 92;
const MARK = 3;

const pointsOf = (history) =>
  history.map(([time, measured, inFlight, tolerance]) => ({
    time,
    measured,
    tolerance,
    "in-flight": measured === null ? null : measured + inFlight,
  }));

function scalesFor(points, names) {
  const values = points.flatMap((point) => names.map((name) => point[name])).filter((each) => each !== null);
  const low = Math.min(0, ...values);
  const high = Math.max(0, ...values);
  const span = -points[0].time || 1;
  return {
    low,
    high,
    span,
    x: (time) => RIGHT + ((RIGHT - LEFT) * time) / span,
    y: (value) => BOTTOM - ((BOTTOM - TOP) * (value - low)) / (high - low || 1),
  };
}

// A missing value leaves a gap.
function line(name, points, { x, y }) {
  const steps = points.map((point, at) => {
    if (point[name] === null) return "";
    const goesOn = (points[at - 1]?.[name] ?? null) !== null;
    return `${goesOn ? "L" : "M"}${x(point.time).toFixed(1)} ${y(point[name]).toFixed(1)}h0`;
  });
  return shape("path", { class: name, d: steps.join("") });
}

function axes({ low, high, span, x, y }, unit) {
  const onTheLeft = (value) => shape("text", { x: LEFT - MARK, y: y(value) + MARK, "text-anchor": "end" }, amount(value, unit));
  const below = (time, anchor) =>
    shape("text", { x: x(time), y: BOTTOM + 4 * MARK, "text-anchor": anchor }, time ? `${age(-time)} ago` : "now");
  return [
    shape("path", { class: "axes", d: `M${LEFT} ${TOP}V${BOTTOM}H${RIGHT}` }),
    ...[low, (low + high) / 2, high].map(onTheLeft),
    below(-span, "start"),
    below(-span / 2, "middle"),
    below(0, "end"),
  ];
}

// The reading that came nearest to its tolerance, or went furthest past it.
function peakOf(points) {
  const excess = (point) => point.measured - point.tolerance;
  const known = points.filter((point) => point.measured !== null && point.tolerance !== null);
  return known.reduce((worst, point) => (excess(point) >= excess(worst) ? point : worst), known[0]);
}

function figure(budget, allEvictions, isCut) {
  const names = ["in-flight", "measured", "tolerance"];
  const points = pointsOf(budget.history);
  const scales = scalesFor(points, names);
  const peak = peakOf(points);
  const evictions = allEvictions.filter(
    (it) => it.metric === budget.name && it.place === budget.site && it.ageSeconds <= scales.span,
  );

  const marks = evictions.map(({ ageSeconds }) => {
    const x = scales.x(-ageSeconds);
    return shape("line", { class: "eviction", x1: x, x2: x, y1: TOP, y2: BOTTOM });
  });
  let summary = "no reading";
  if (peak) {
    marks.push(shape("circle", { class: "peak", cx: scales.x(peak.time), cy: scales.y(peak.measured), r: MARK }));
    summary = `peak ${against(peak.measured, peak.tolerance, budget.unit)}`;
  }
  if (evictions.length) summary += `; ${isCut ? "at least " : ""}${evictions.length} evicted`;

  const picture = shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title(budget)} over time: ${summary}` },
    ...axes(scales, budget.unit),
    ...names.map((name) => line(name, points, scales)),
    ...marks,
  );
  return element("figure", "", element("figcaption", "", element("b", "", title(budget)), `: ${summary}`), picture);
}

export function showHours({ budgets, evictions, totals }) {
  const isCut = totals.evictions > evictions.length;
  const figures = budgets.filter((each) => each.history?.length).map((each) => figure(each, evictions, isCut));
  fillSection("hours", figures, { total: figures.length && totals.budgets });
}
