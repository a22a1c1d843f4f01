// Numbers and times as text.

const USUAL_DIGITS = 4;
const MOST_DIGITS = 15;
const WATTS = [[1e6, "MW"], [1e3, "kW"]];
const AGES = [[86400, "d"], [3600, "h"], [60, "m"]];

const rounded = (value, digits) => Number(value.toPrecision(digits));

export function amount(value, unit = "", digits = USUAL_DIGITS) {
  if (value === null) return "unknown";
  const larger = unit === "W" ? WATTS.find(([size]) => Math.abs(value) >= size) : undefined;
  const [size, name] = larger ?? [1, unit];
  return `${rounded(value / size, digits)} ${name}`.trim();
}

// Two amounts, with digits enough to differ if they do.
export function pair(first, second, unit) {
  let digits = USUAL_DIGITS;
  const differ = first !== null && second !== null && first !== second;
  while (differ && digits < MOST_DIGITS && rounded(first, digits) === rounded(second, digits)) digits += 1;
  return [amount(first, unit, digits), amount(second, unit, digits)];
}

export const against = (value, limit, unit) => pair(value, limit, unit).join(", against ");

export function age(seconds) {
  const [size, unit] = AGES.find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.floor(seconds / size)}${unit}`;
}

export const title = (budget) => (budget.site ? `${budget.name} at ${budget.site}` : budget.name);
