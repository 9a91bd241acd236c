// Builds elements from data. Strings only ever become text nodes and attribute
// values, so no table's name can turn into markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(child => child || child === 0));
  return element;
}

const attributesOf = given => typeof given === "string" ? {class: given || null} : given;

// h makes an HTML element and s an SVG one. A string in place of attributes is the class.
export const h = (tag, attributes, ...children) => fill(document.createElement(tag), attributesOf(attributes), children);
export const s = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributesOf(attributes), children);

// patch gives parent these children, and keeps the nodes that it can, so that
// animations, scrolling and selected text survive each refresh.
export function patch(parent, children) {
  children.forEach((next, i) => {
    const node = parent.childNodes[i];
    if (!node) return parent.append(next);
    if (node.nodeName !== next.nodeName) return node.replaceWith(next);
    if (node.nodeType === Node.TEXT_NODE) return void (node.data === next.data || (node.data = next.data));
    for (const name of node.getAttributeNames()) {
      if (!next.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const {name, value} of next.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    patch(node, [...next.childNodes]);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
