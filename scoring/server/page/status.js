// What `berth status` shows, and each budget's last hour.

import { byId, element, number, shape } from "./elements.js";

const REFRESH_MS = 5000;
const MOST_PODS = 5;

function age(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "m"]];
  const [size, unit] = units.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

const known = (value) => (value === null ? "unknown" : number(value));
const title = (budget) => (budget.site ? `${budget.name} at ${budget.site}` : budget.name);

function row(name, text, hint) {
  const words = element("td", "words", text, element("p", "hint", hint ?? ""));
  return element("tr", "", element("td", "name", name), words);
}

function fill(id, children, count) {
  byId(id).closest("section").hidden = !children.length;
  byId(`${id}-count`).textContent = `(${count})`;
  byId(id).replaceChildren(...children);
}

function plot(history) {
  const lines = {
    "in-flight": history.map(([, value, more]) => (value === null ? null : value + more)),
    measured: history.map(([, value]) => value),
    tolerance: history.map(([, , , tolerance]) => tolerance),
  };
  const values = Object.values(lines).flat().filter((each) => each !== null);
  const [low, high, span] = [Math.min(0, ...values), Math.max(0, ...values), -history[0][0] || 1];
  const paths = Object.entries(lines).map(([name, line]) => {
    // A missing value leaves a gap.
    const steps = line.map((value, at) => {
      const [x, y] = [200 + (200 * history[at][0]) / span, 88 - (76 * (value - low)) / (high - low || 1)];
      return value === null ? "" : `${(line[at - 1] ?? null) === null ? "M" : "L"}${x.toFixed(1)} ${y.toFixed(1)}h0`;
    });
    return shape("path", { class: name, d: steps.join("") });
  });
  return shape(
    "svg",
    { viewBox: "0 0 200 100", role: "img", "aria-label": "The budget over time" },
    shape("text", { x: 2, y: 9 }, number(high)),
    shape("text", { x: 2, y: 98 }, `${age(span)} ago`),
    shape("text", { x: 198, y: 98, "text-anchor": "end" }, "now"),
    ...paths,
  );
}

function hour(budget) {
  const caption = [element("b", "", title(budget)), `: headroom ${known(budget.headroom)}`];
  return element("figure", "", element("figcaption", "", ...caption), plot(budget.history));
}

function show({ budgets, pastLimits, faults, waiting, evictions, problems, totals }) {
  const told = ({ relief }) => relief && `${age(relief.ageSeconds)} ago: ${relief.message}`;
  const over = budgets.filter((each) => each.headroom !== null && each.measured > each.tolerance);
  const breaches = [
    ...over.map((e) => row(title(e), `${known(e.measured)}, against ${known(e.tolerance)}`, told(e))),
    ...pastLimits.map((e) => row(e.node, `${e.metric} is ${known(e.value)}, against ${known(e.limit)}`, told(e))),
  ];
  fill("breaches", breaches, over.length + totals.pastLimits);
  fill("faults", faults.map((e) => row(`${e.metric} ${e.place}`, e.message)), totals.faults);
  const causes = waiting.map(({ count, reason, message, pods }) => {
    const names = pods.slice(0, MOST_PODS).map((pod) => `${pod.name} (${age(pod.ageSeconds)})`);
    return row(`${count} ${reason}`, message, names.join(", "));
  });
  fill("waiting", causes, waiting.reduce((sum, cause) => sum + cause.count, 0));
  fill("evictions", evictions.map((e) => row(e.pod, e.message, `${age(e.ageSeconds)} ago`)), totals.evictions);
  const hours = budgets.filter((each) => each.history?.length).map(hour);
  fill("hours", hours, hours.length < totals.budgets ? `the fullest ${hours.length} of ${totals.budgets}` : hours.length);
  byId("problems").textContent = problems.join("\n");
}

async function refresh() {
  const reply = await fetch("internal/status", { signal: AbortSignal.timeout(20000) }).catch(() => null);
  if (reply?.ok) show(await reply.json()); // Otherwise the ranking says what is wrong.
}

setInterval(() => document.hidden || refresh(), REFRESH_MS);
refresh();
