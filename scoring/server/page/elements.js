// Names come from the cluster, so they only ever enter the page as text nodes.

export const byId = (id) => document.getElementById(id);
export const number = (value) => String(Number(value.toPrecision(Math.abs(value) < 1000 ? 3 : 6)));

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
