// Each budget's account at each site, as one bar.

import { element, fillSection, segment } from "./elements.js";
import { amount, pair, title } from "./figures.js";

const TERMS = [
  ["measured", "measured", "measured"],
  ["inFlight", "in-flight", "in flight"],
  ["reserved", "reserved", "reserved"],
  ["holdback", "holdback", "held back"],
];

function bar(account) {
  const { tolerance, headroom } = account;
  const length = Math.max(tolerance, tolerance - headroom) || 1;
  const made = element("div", "bar");
  let reached = 0;
  for (const [key, className] of TERMS) {
    made.append(segment(className, reached / length, (reached + account[key]) / length));
    reached += account[key];
  }
  if (headroom < 0) made.append(segment("excess", tolerance / length, 1));
  return made;
}

function words(account) {
  const { unit, headroom } = account;
  const [measured, tolerance] = pair(account.measured, account.tolerance, unit);
  const others = TERMS.slice(1)
    .filter(([key]) => account[key])
    .map(([key, , label]) => ` + ${amount(account[key], unit)} ${label}`);
  const terms = `${measured} measured${others.join("")}, of ${tolerance}`;
  if (headroom === null) return [terms, "no reading"];
  return [terms, headroom < 0 ? `${amount(-headroom, unit)} short` : `${amount(headroom, unit)} free`];
}

function row(account) {
  const [terms, headroom] = words(account);
  const isKnown = account.headroom !== null;
  const name = element("b", "name", title(account));
  const left = element("b", isKnown && account.headroom >= 0 ? "headroom" : "headroom reason", headroom);
  const picture = isKnown ? bar(account) : element("div", "bar");
  return element("div", "account", element("div", "caption", name, left), picture, element("p", "hint", terms));
}

export function showAccounts({ budgets, totals }) {
  fillSection("budgets", budgets.map(row), { total: totals.budgets });
}
