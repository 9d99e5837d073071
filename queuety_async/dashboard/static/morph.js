// Updating a page in place.

const READERS_OWN = new Set(["open", "data-chosen"]);

/** Make `old` look like `fresh`, keeping its nodes, and with them focus, scroll and typed text. */
export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A form that is being filled in must go on meaning what it meant when the typing began.
  if (old.matches("form[data-edited], [data-own]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

function morphChildren(old, fresh) {
  const key = (node) => `${node.nodeName}#${node.getAttribute?.("id") ?? ""}`;
  const spare = Map.groupBy(old.childNodes, key);
  const wanted = [...fresh.childNodes].map((node) => {
    const twin = spare.get(key(node))?.shift();
    if (twin) morph(twin, node);
    return twin ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node would blur it, so the one that holds the focus stays and the rest go round it.
  let next = null;
  for (const node of wanted.reverse()) {
    const placed = node.parentNode === old && node.nextSibling === next;
    if (!placed && !node.contains(document.activeElement)) old.insertBefore(node, next);
    next = node;
  }
}
