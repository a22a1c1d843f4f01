// Names come from the cluster, so they only ever enter the page as text nodes.

export const byId = (id) => document.getElementById(id);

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

// A part of the page stands still while text in it is selected.
export function fill(id, children) {
  const part = byId(id);
  const selection = document.getSelection();
  const isSelected = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(part);
  const isBeingUsed = document.activeElement.matches("input, button");
  if (!isSelected || isBeingUsed) part.replaceChildren(...children);
}

// For what must stay current even so. Writing the same text again would drop a selection.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function fillSection(id, children, { shown = children.length, total = shown } = {}) {
  byId(id).closest("section").hidden = !total;
  setText(`${id}-count`, shown < total ? `(${shown} of ${total})` : `(${total})`);
  fill(id, children);
}

// A part of a bar, between two shares of its length.
export function segment(className, from, to) {
  const [left, right] = [from, to].map((x) => Math.min(Math.max(x, 0), 1)).sort((a, b) => a - b);
  const made = element("div", className);
  made.style.left = `${100 * left}%`;
  made.style.width = `${100 * (right - left)}%`;
  return made;
}
