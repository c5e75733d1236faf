const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const renderedSignatures = new WeakMap();

export const getById = (id) => document.getElementById(id);

const flattenChildren = (children) => [children].flat(Infinity).filter(Boolean);

/** Create an element. A string child is always text, never markup, and a falsy child is omitted. */
export function createElement(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flattenChildren(children));
  return element;
}

export function createIcon(name) {
  const svg = document.createElementNS(SVG_NAMESPACE, "svg");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG_NAMESPACE, "use")).setAttribute("href", `#icon-${name}`);
  return svg;
}

/** Render `element` only if `dependencies` changed, so that the focus and selection inside it survive. */
export function renderIfChanged(element, dependencies, render) {
  const signature = JSON.stringify(dependencies ?? null);
  if (renderedSignatures.get(element) === signature) return;
  renderedSignatures.set(element, signature);
  element.replaceChildren(...flattenChildren(render()));
}

/** Give `parent` exactly `children`, without moving the children that are already in order. */
export function reconcileChildren(parent, children) {
  const expectedChildren = new Set(children);
  for (const child of [...parent.children]) if (!expectedChildren.has(child)) child.remove();
  let nextChild = parent.firstElementChild;
  for (const child of children) {
    if (child === nextChild) nextChild = child.nextElementSibling;
    else parent.insertBefore(child, nextChild);
  }
}

/** Caches values by key. `evictUnused` drops each key that was not requested since its previous call. */
export class KeyedCache {
  #previous = new Map();
  #current = new Map();

  get(key, createValue) {
    const value = this.#current.get(key) ?? this.#previous.get(key) ?? createValue();
    this.#current.set(key, value);
    return value;
  }

  evictUnused() {
    this.#previous = this.#current;
    this.#current = new Map();
  }
}

/** Return a function that renders a list of items in `parent`, and skips the items that are unchanged. */
export function createListRenderer(parent, keyProperty, renderItem, createRow = () => createElement("li")) {
  const rows = new KeyedCache();
  return (items) => {
    const elements = items.map((item) => {
      const row = rows.get(item[keyProperty], createRow);
      renderIfChanged(row, item, () => renderItem(item));
      return row;
    });
    rows.evictUnused();
    reconcileChildren(parent, elements);
  };
}

/** Safari ends an IME composition before it fires `keydown`, so only `keyCode` 229 identifies the event. */
export const isInputMethodEvent = (event) => event.isComposing || event.keyCode === 229;
