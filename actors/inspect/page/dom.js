// Strings become text nodes, so nothing that a user wrote is ever parsed as markup.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

export function coloured(node, status) {
  node.dataset.status = status;
  return node;
}

export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

export const notice = (status, text) => coloured(element("p", "notice", text), status);
export const clock = (time) => (time ? new Date(time).toLocaleString() : "");
