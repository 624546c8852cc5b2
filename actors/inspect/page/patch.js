// Changes the page in place. A node that stays keeps the reader's selection and focus, and is kept where it is on the screen.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.className ?? ""}`;

// Moving a node would take the selection or the focus from it, so the others move around it.
function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(node, true));
}

function update(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...wanted.childNodes]);
  return node;
}

// patch makes a parent's children look like the wanted ones.
export function patch(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const children = wanted.filter(Boolean).map((node) => {
    const present = spare.get(keyOf(node))?.shift();
    return present ? update(present, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of children) {
    if (node === next || (node.parentNode === parent && inUse(node) && node.compareDocumentPosition(next) & Node.DOCUMENT_POSITION_PRECEDING)) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

// anchors lists what the reader is probably looking at, the likeliest first, each with its place on the screen.
function anchors() {
  const below = document.getElementById("top").getBoundingClientRect().bottom;
  const visible = (node) => node?.getBoundingClientRect().bottom > below && node.getBoundingClientRect().top < innerHeight;
  const selection = getSelection();
  const used = [!selection.isCollapsed && selection.anchorNode.parentElement, document.activeElement.closest("main *")];
  const cards = [...document.querySelectorAll("article")].filter(visible);
  // A card that changes its status leaves for another place in the list, and the reader is not to be carried along.
  const steady = (card) => { const status = card.dataset.status; return () => card.dataset.status === status; };
  return [
    ...used.filter((node) => node && visible(node)).map((node) => [node, () => true]),
    ...(scrollY > 0 ? cards.map((card) => [card, steady(card)]) : []),
  ].map(([node, holds]) => ({ node, holds, top: node.getBoundingClientRect().top }));
}

// keepingPlace runs changes, and then scrolls by as much as they have moved what is being read.
export function keepingPlace(change) {
  const before = anchors();
  change();
  const anchor = before.find(({ node, holds }) => node.isConnected && holds());
  if (anchor) scrollBy(0, anchor.node.getBoundingClientRect().top - anchor.top);
}
