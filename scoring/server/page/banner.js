// What is wrong, if anything, and how old the data is.

import { byId, setText } from "./elements.js";
import { against, title } from "./figures.js";

let dataTime = null;

const andMore = (total) => (total > 1 ? `, and ${total - 1} more` : "");

function* troubles(view, status) {
  for (const { metric, error } of view.freshness) {
    if (error) yield `Prometheus gives no value for ${metric}: ${error}`;
  }
  if (view.blocked) yield `Paused: ${view.blocked}.`;
  const { overBudget, pastLimits, faults, totals } = status;
  if (overBudget.length) {
    const [first] = overBudget;
    const figures = against(first.measured, first.tolerance, first.unit);
    yield `Over budget: ${title(first)} is ${figures}${andMore(totals.overBudget)}.`;
  }
  if (pastLimits.length) {
    const [first] = pastLimits;
    yield `Past a limit: ${first.metric} on ${first.node}${andMore(totals.pastLimits)}.`;
  }
  if (faults.length) {
    const [first] = faults;
    yield `Meter at fault: ${`${first.metric} ${first.place}`.trim()}${andMore(totals.faults)}.`;
  }
  if (!status.configIsCurrent) {
    yield "The config's last edit is rejected, and the one before it is in force. The scorer's log says why.";
  }
}

export function say(text, isBad) {
  setText("status", text);
  byId("status").classList.toggle("bad", isBad);
}

export function showBanner(view, status) {
  const lines = [...troubles(view, status)];
  const by = view.rankedBy === "metrics" ? "" : " Nodes are ranked by least allocated.";
  say(lines.join("\n") || `Open to pods that fit.${by}`, lines.length > 0);
  const oldest = Math.max(0, ...view.freshness.map((each) => each.ageSeconds ?? Infinity));
  dataTime = Date.now() - 1000 * oldest;
  showAge();
}

// By the browser's clock, so that it goes on growing when the scorer is gone.
export function showAge() {
  if (dataTime === null) return;
  const seconds = (Date.now() - dataTime) / 1000;
  setText("age", seconds < Infinity ? `Data is ${seconds.toFixed(0)} s old` : "Some data has never arrived");
}
