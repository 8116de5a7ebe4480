// Building elements. Strings only ever become text nodes, so nobody's text is read as markup.

/** `h("button.quiet", { onclick }, "Go")`. The attributes are optional; null and false are left out everywhere. */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isGiven(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name === "value") element.value = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...flatten(content));
  return element;
}

/** Replaces an element's children. Their successors of the same id get their focus, and are scrolled as far. */
export function fill(element, ...content) {
  const focused = element.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...element.querySelectorAll("[id]")].map(({ id, scrollTop }) => [id, scrollTop]);
  element.replaceChildren(...flatten(content));
  for (const [id, top] of scrolled) if (top) byId(id)?.scrollTo({ top });
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

export const byId = (id) => document.getElementById(id);

const isGiven = (value) => value !== null && value !== undefined && value !== false;
const flatten = (content) => content.flat(Infinity).filter(isGiven);
