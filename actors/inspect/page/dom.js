// Strings become text nodes, so nothing that a user wrote is ever parsed as markup.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// marked sets attributes, except for those that are false or missing.
export function marked(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  return node;
}

export const coloured = (node, status) => marked(node, { "data-status": status });

// A key tells patch which of its siblings a node stands for, wherever that has moved.
export const keyed = (key, node) => marked(node, { "data-key": key });

export const code = (text) => element("code", "", text);
export const badge = (status, text = status) => coloured(element("b", "status", text), status);
export const notice = (status, ...content) => coloured(element("p", "notice", content), status);
export const counted = (number, noun, plural = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;

// Every time is in UTC, like those in the daemon's own sentences and in its log.
export const clock = (time) => (time ? new Date(time).toISOString().replace(/\.\d+/, "") : "");
