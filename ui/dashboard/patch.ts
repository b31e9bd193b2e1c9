// Changes a page into another with the fewest edits, so that focus, typed text and a selection survive each refresh.

/** Gives a node the children of another, which it takes apart. An element with data-own belongs to the script, and stays as it is. */
export function patchChildren(parent: Node, wanted: Node) {
  const have = [...parent.childNodes];
  const want = [...wanted.childNodes];
  have.slice(want.length).forEach((node) => node.remove());
  want.forEach((next, i) => {
    const node = have[i];
    if (!node) {
      parent.appendChild(next);
    } else if (node instanceof Element && next instanceof Element && node.tagName === next.tagName && node.id === next.id) {
      patchElement(node, next);
    } else if (!node.isEqualNode(next)) {
      node.replaceWith(next);
    }
  });
}

const SET_BY_SCRIPT = ['open', 'disabled'];

function patchElement(element: Element, next: Element) {
  if (element.hasAttribute('data-own') || element.isEqualNode(next)) {
    return;
  }
  for (const name of new Set([...element.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (value !== null && value !== element.getAttribute(name)) {
      element.setAttribute(name, value);
    } else if (value === null && !SET_BY_SCRIPT.includes(name)) {
      element.removeAttribute(name);
    }
  }
  patchChildren(element, next);
}
