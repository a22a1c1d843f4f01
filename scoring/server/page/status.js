// What `berth status` lists: breaches, faults, waiting pods and evictions.

import { element, fillSection, setText } from "./elements.js";
import { against, age, title } from "./figures.js";

function row(name, text, ...hints) {
  const words = element("td", "words", text, ...hints.filter(Boolean).map((hint) => element("p", "hint", hint)));
  return element("tr", "", element("td", "", element("b", "name", name)), words);
}

const lastWord = ({ relief }) => relief && `${age(relief.ageSeconds)} ago: ${relief.message}`;

function showBreaches({ overBudget, pastLimits, totals }) {
  const rows = [
    ...overBudget.map((it) => row(title(it), against(it.measured, it.tolerance, it.unit), lastWord(it))),
    ...pastLimits.map((it) => row(it.node, `${it.metric} is ${against(it.value, it.limit, it.unit)}`, lastWord(it))),
  ];
  fillSection("breaches", rows, { total: totals.overBudget + totals.pastLimits });
}

function cause({ count, reason, message, pods }) {
  const names = pods.map((pod) => `${pod.name} (${age(pod.ageSeconds)})`).join(", ");
  const more = count > pods.length ? ` and ${count - pods.length} more, which the filter finds` : "";
  return row(`${count} ${reason}`, count === 1 ? pods[0].message : message, names + more);
}

export function showStatus(status) {
  const { faults, waiting, throttled, evictions, totals } = status;
  showBreaches(status);
  fillSection("faults", faults.map((it) => row(`${it.metric} ${it.place}`, it.message)), { total: totals.faults });

  const found = waiting.reduce((sum, each) => sum + each.count, 0);
  fillSection("waiting", waiting.map(cause), { shown: found, total: totals.waiting });

  const slowed = throttled.map((it) => row(it.pod ?? it.uid, `${(100 * it.pace).toFixed(0)}% of its usual CPU, on ${it.node}`));
  fillSection("throttled", slowed, { total: totals.throttled });

  const evicted = evictions.map((it) => row(it.pod, it.message, `${age(it.ageSeconds)} ago`));
  fillSection("evictions", evicted, { total: totals.evictions });
  setText("problems", status.problems.join("\n"));
}
