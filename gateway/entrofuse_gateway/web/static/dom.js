// Views describe the whole page as plain objects, and `patch` changes only what differs, so that focus, typing and
// scrolling survive live updates. Strings only ever become text nodes and attribute values, never markup.

const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/** `h("a.button.small", {href}, "text", [more])`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const attributes = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") || null };
  // Absent children keep their place, so that their siblings stay the same elements.
  const children = rest.flat(Infinity).map((child) => (child?.tag ? child : child || child === 0 ? String(child) : ""));
  return { tag, attributes, children };
}

export function patch(parent, children) {
  children.forEach((child, place) => {
    let node = parent.childNodes[place];
    if (!fits(node, child)) {
      const made = make(parent, child);
      if (node) node.replaceWith(made);
      else parent.append(made);
      node = made;
    }
    if (child.tag) update(node, child);
    else if (node.data !== child) node.data = child;
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function fits(node, child) {
  if (!child.tag) return node?.nodeType === Node.TEXT_NODE;
  const before = described.get(node);
  return before?.tag === child.tag && before.attributes.key === child.attributes.key;
}

function make(parent, child) {
  if (!child.tag) return document.createTextNode("");
  const inSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return inSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(element, description) {
  const before = described.get(element)?.attributes ?? {};
  described.set(element, description);
  for (const name of Object.keys({ ...before, ...description.attributes })) {
    const value = description.attributes[name];
    if (value === before[name] || name === "key") continue;
    // A handler's result is dropped, since `false` would cancel the event.
    if (name.startsWith("on")) element[name] = value ? (event) => void value(event) : null;
    else if (name === "value") element.value = value;
    else if (name === "style") setStyle(element, value);
    else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  patch(element, description.children);
}

function setStyle(element, style) {
  element.style.cssText = "";
  for (const [name, value] of Object.entries(style ?? {})) element.style.setProperty(name, value);
}
