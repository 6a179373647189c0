// Strings become text nodes and attribute values, and never markup.

export const byId = (id) => document.getElementById(id);

const present = (value) => value !== null && value !== undefined && value !== false && value !== "";

const SVG = new Set(["svg", "g", "path"]);

/** h("span.a.b", {title: "x"}, "text", child). Absent values and children are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, ...attributes } = children.shift();
    // The content policy forbids the attribute, but not the properties.
    Object.assign(node.style, style);
    for (const [name, value] of Object.entries(attributes)) if (present(value)) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(present));
  return node;
}

/** Changes only what differs, so that an update disturbs no click, selection, scrolling or focus. */
export function show(parent, nodes) {
  const wanted = nodes.filter(present);
  wanted.forEach((node, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName === node.nodeName && node instanceof Element) become(old, node);
    else old.replaceWith(node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function become(old, node) {
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (name === "style") old.style.cssText = node.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  show(old, [...node.childNodes]);
}

/** Text of jobferry's own, in which `this` is code. */
export const prose = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

export const section = (title, ...parts) => h("section", { "aria-label": title }, h("h3", title), ...parts);
export const note = (text) => h("p.note", text);

/** A table whose cells carry their column's title, which a narrow page shows beside each. */
export function table(titles, rows) {
  return h(
    "table",
    h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", rows.map((cells) => h("tr", cells.map((cell, at) => h("td", { "data-title": titles[at] }, h("span", cell)))))),
  );
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const percent = (part, whole) => `${whole ? Math.max(0, Math.min(100, (100 * part) / whole)) : 0}%`;

/** A bar of [phase, amount] parts. */
export function bar(parts, whole) {
  const drawn = parts.filter(([, amount]) => amount > 0);
  return h(
    "span.bar",
    drawn.map(([phase, amount]) => h("i", { "data-phase": phase, style: { width: percent(amount, whole) } })),
  );
}
