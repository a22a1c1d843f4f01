// The nodes: ranked, refused, or set apart.

import { element, fillSection, segment } from "./elements.js";
import { amount, pair } from "./figures.js";

const TERMS = [["inFlight", "in-flight", ""], ["reserved", "reserved", " reserved"], ["holdback", "holdback", " held back"]];

function gauge(name, metric, unit) {
  const { measured, ideal, worst } = metric;
  const position = (value) => (value - ideal) / (worst - ideal);
  const bar = element("div", "bar");
  let reading = "no sample";
  if (measured !== null) {
    const [value, limit] = pair(measured, worst, unit);
    bar.append(segment("measured", 0, position(measured)));
    bar.classList.toggle("past", position(measured) > 1);
    reading = value;
    let reached = measured;
    for (const [key, className, label] of TERMS.filter(([each]) => metric[each])) {
      bar.append(segment(className, position(reached), position(reached + metric[key])));
      reached += metric[key];
      reading += ` ${metric[key] > 0 ? "+" : "−"} ${amount(Math.abs(metric[key]), unit)}${label}`;
    }
    reading += ` / ${limit}`;
  }
  const caption = element("div", "caption", element("span", "", name), element("span", "", reading));
  const made = element("div", "gauge", caption, bar);
  made.title = `${name}: from ${amount(ideal, unit)} to ${amount(worst, unit)}`;
  return made;
}

function row(node, units) {
  const hints = [
    node.closed,
    node.rankedLast && "ranked last: a sample is missing",
    node.shareInFlight && `${amount(100 * node.shareInFlight)}% of it in flight`,
  ];
  const name = element("td", "", element("b", "name", node.name), ...hints.filter(Boolean).map((hint) => element("p", "hint", hint)));
  const gauges = Object.entries(node.metrics).map(([key, metric]) => gauge(key, metric, units[key]));
  const detail = element("td", "", element("div", "gauges", ...gauges));
  if (node.reason) detail.prepend(element("div", "reason words", node.reason));
  return element("tr", "", name, element("td", "score", node.score?.toFixed(1) ?? ""), detail);
}

export function showRanking(view) {
  for (const [id, key] of [["ranked", "nodes"], ["refused", "rejected"], ["apart", "setApart"]]) {
    fillSection(id, view[key].map((node) => row(node, view.units.metrics)), { total: view.totals[key] });
  }
}
