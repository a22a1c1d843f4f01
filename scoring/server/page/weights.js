// A slider for each metric's weight, and the annotations that would give a pod the same.

import { byId, element, setText } from "./elements.js";

// A slider reaches this weight, or this many times the configured one.
const LEAST_REACH = 10;
const REACH_OVER_CONFIGURED = 2;
const STEP = 0.1;

export const chosenWeights = new Map();
let shownFor;

function slider(metric, configured, onChange) {
  const value = element("span", "", String(configured));
  const input = Object.assign(element("input", ""), { type: "range", name: metric });
  const max = Math.max(LEAST_REACH, REACH_OVER_CONFIGURED * configured);
  Object.assign(input, { min: 0, max, step: STEP, value: configured });
  input.setAttribute("aria-label", `Weight of ${metric}`);
  input.addEventListener("input", () => {
    value.textContent = input.value;
    chosenWeights.set(metric, input.value);
    onChange();
  });
  return element("label", "", element("span", "caption", element("span", "", metric), value), input);
}

export function showWeights(weights, onChange) {
  const signature = JSON.stringify(weights);
  if (signature !== shownFor) {
    resetWeights();
    shownFor = signature;
    const sliders = Object.entries(weights).map(([metric, weight]) => slider(metric, weight, onChange));
    byId("sliders").replaceChildren(...sliders);
    byId("weights").hidden = !sliders.length;
  }
  const lines = [...chosenWeights].map(([metric, weight]) => `  happyedge.io/weight-${metric}: "${weight}"`);
  byId("to-paste").hidden = !lines.length;
  setText("annotations", ["annotations:", ...lines].join("\n"));
}

export function resetWeights() {
  chosenWeights.clear();
  shownFor = undefined;
}
