import { byId, element, number } from "./elements.js";

const REFRESH_MS = 3000;
const chosenWeights = new Map();
let sliderSignature;
let isLoading = false;
let isStale = false;

function segment(className, from, to) {
  const [left, right] = [from, to].map((x) => Math.min(Math.max(x, 0), 1)).sort((a, b) => a - b);
  const made = element("div", className);
  made.style.left = `${100 * left}%`;
  made.style.width = `${100 * (right - left)}%`;
  return made;
}

function term(amount, label) {
  return amount ? ` ${amount > 0 ? "+" : "−"} ${number(Math.abs(amount))}${label}` : "";
}

function gauge(name, { measured, inFlight, reserved, holdback }, ideal, worst) {
  const position = (value) => (value - ideal) / (worst - ideal) || 0;
  const bar = element("div", "bar");
  let reading = measured === null ? "no sample" : `${number(measured)} / no tolerance`;
  if (measured !== null && worst !== null) {
    const now = position(measured);
    const soon = position(measured + inFlight);
    const kept = position(measured + inFlight + reserved + holdback);
    bar.append(segment("measured", 0, now), segment("in-flight", now, soon), segment("kept", soon, kept));
    bar.classList.toggle("past", now > 1);
    const terms = [term(inFlight, ""), term(reserved, " reserved"), term(holdback, " holdback")];
    reading = `${number(measured)}${terms.join("")} / ${number(worst)}`;
  }
  const caption = element("div", "caption", element("span", "", name), element("span", "", reading));
  const made = element("div", "gauge", caption, bar);
  made.title = `${name}: from ${ideal} to ${worst}`;
  return made;
}

function budget(name, whole) {
  const sites = Object.entries(whole.sites ?? {}).map(([site, m]) => [`${name} at ${site}`, m]);
  const shown = sites.length ? sites : [[name, whole]];
  return shown.map(([label, m]) => gauge(label, m, 0, m.tolerance));
}

function row(node) {
  const name = element("td", "name", node.name);
  if (node.rankedLast) name.append(element("p", "hint", "ranked last: a sample is missing"));
  if (node.shareInFlight) {
    name.append(element("p", "hint", `${number(100 * node.shareInFlight)}% of it in flight`));
  }
  const gauges = Object.entries(node.metrics).map(([key, m]) => gauge(key, m, m.ideal, m.worst));
  const detail = element("td", "", element("div", "gauges", ...gauges));
  if (node.reason) detail.prepend(element("div", "reason", node.reason));
  return element("tr", "", name, element("td", "score", node.score?.toFixed(1) ?? ""), detail);
}

function showNodes(id, nodes, total) {
  const shown = nodes.length < total ? `${nodes.length} of ${total}` : total;
  byId(`${id}-count`).textContent = `(${shown})`;
  byId(id).replaceChildren(...nodes.map(row));
}

function slider(metric, configured) {
  const value = element("output", "", String(configured));
  const input = Object.assign(element("input", ""), { type: "range", name: metric });
  Object.assign(input, { min: 0, max: Math.max(10, 2 * configured), step: 0.1, value: configured });
  input.addEventListener("input", () => {
    value.textContent = input.value;
    chosenWeights.set(metric, input.value);
    refresh();
  });
  return element("label", "", element("span", "", metric, value), input);
}

function showSliders(weights) {
  const signature = JSON.stringify(weights);
  if (signature !== sliderSignature) {
    sliderSignature = signature;
    chosenWeights.clear();
    byId("sliders").replaceChildren(...Object.entries(weights).map((entry) => slider(...entry)));
  }
  const lines = [...chosenWeights].map(([metric, w]) => `  happyedge.io/weight-${metric}: "${w}"`);
  const text = lines.length ? ["annotations:", ...lines].join("\n") : "# Move a slider.";
  // Rewriting the same text would drop the reader's selection.
  if (byId("annotations").textContent !== text) byId("annotations").textContent = text;
}

function showStatus(text, isBad) {
  byId("status").textContent = text;
  byId("status").classList.toggle("bad", isBad);
}

function show(view) {
  const failures = view.freshness.filter((each) => each.error);
  const by = view.rankedBy === "metrics" ? "" : " Nodes are ranked by least allocated.";
  const headline = view.blocked ? `Paused: ${view.blocked}.` : `Open to pods that fit.${by}`;
  const errors = failures.map((each) => `${each.metric}: ${each.error}`);
  showStatus([headline, ...errors].join("\n"), Boolean(view.blocked || failures.length));
  const oldest = Math.max(0, ...view.freshness.map((each) => each.ageSeconds ?? Infinity));
  byId("age").textContent =
    oldest < Infinity ? `Data is ${oldest.toFixed(0)} s old` : "Some data has never arrived";
  const budgets = Object.entries(view.clusterMetrics);
  byId("breaker").hidden = !budgets.length;
  byId("budgets").replaceChildren(...budgets.flatMap((entry) => budget(...entry)));
  showSliders(view.weights);
  showNodes("ranked", view.nodes, view.totals.nodes);
  showNodes("refused", view.rejected, view.totals.rejected);
}

// One request at a time: a dragged slider asks again only when the last answer is in.
async function refresh() {
  isStale = isLoading;
  if (isLoading) return;
  isLoading = true;
  const query = new URLSearchParams([...chosenWeights].map(([name, w]) => [`weight-${name}`, w]));
  query.set("search", byId("search").value.trim().toLowerCase());
  try {
    const reply = await fetch(`internal/view?${query}`, { signal: AbortSignal.timeout(10000) });
    const body = await reply.json();
    if (reply.status === 400) resetWeights(); // An edited config has dropped a metric.
    if (reply.ok) show(body);
    else showStatus(body.error, true);
  } catch {
    showStatus("The scorer is not answering. What is shown may be out of date.", true);
  }
  isLoading = false;
  if (isStale) refresh();
}

function resetWeights() {
  chosenWeights.clear();
  sliderSignature = undefined;
}

byId("search").addEventListener("input", refresh);
byId("reset").addEventListener("click", () => {
  resetWeights();
  refresh();
});
setInterval(() => document.hidden || refresh(), REFRESH_MS);
refresh();
