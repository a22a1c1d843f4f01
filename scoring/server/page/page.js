// Asks the scorer, and hands its answers to each part of the page.

import { showAccounts } from "./accounts.js";
import { say, showAge, showBanner } from "./banner.js";
import { byId } from "./elements.js";
import { showHours } from "./hours.js";
import { showImpact } from "./impact.js";
import { showRanking } from "./ranking.js";
import { showStatus } from "./status.js";
import { chosenWeights, resetWeights, showWeights } from "./weights.js";

const REFRESH_MS = 3000;
const IMPACT_REFRESH_MS = 5000;
const AGE_REFRESH_MS = 1000;
const TIMEOUT_MS = 20000;
const BAD_REQUEST = 400;
const NO_ANSWER = "The scorer is not answering. What is shown may be out of date.";

let isLoading = false;
let isWantedAgain = false;

// Resolves to the reply's body, or to an object with its error.
async function ask(route, query = []) {
  try {
    const reply = await fetch(`${route}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (reply.status === BAD_REQUEST) resetWeights(); // An edited config has dropped a metric.
    return await reply.json();
  } catch {
    return { error: NO_ANSWER };
  }
}

function show(view, status) {
  const error = view.error ?? status.error;
  if (error) return say(error, true);
  showBanner(view, status);
  showAccounts(status);
  showStatus(status);
  showHours(status);
  showWeights(view.weights, refresh);
  showRanking(view);
}

// One round at a time: a dragged slider asks again only when the last answer is in.
async function refresh() {
  isWantedAgain = isLoading;
  if (isLoading) return;
  isLoading = true;
  const search = ["search", byId("search").value.trim().toLowerCase()];
  const weights = [...chosenWeights].map(([name, weight]) => [`weight-${name}`, weight]);
  const answers = await Promise.all([ask("internal/view", [search, ...weights]), ask("internal/status", [search])]);
  isLoading = false;
  show(...answers);
  if (isWantedAgain) refresh();
}

async function refreshImpact() {
  const report = await ask("v1/impact");
  if (!report.error) showImpact(report); // Otherwise the banner says what is wrong.
}

function every(milliseconds, work) {
  setInterval(() => document.hidden || work(), milliseconds);
  work();
}

byId("search").addEventListener("input", refresh);
byId("reset").addEventListener("click", () => {
  resetWeights();
  refresh();
});
every(REFRESH_MS, refresh);
every(IMPACT_REFRESH_MS, refreshImpact);
every(AGE_REFRESH_MS, showAge);
