// Pictures in a grid.

import { details } from "./details.js";
import { button, h, icon, nameOf } from "./dom.js";
import { badge, colorLink, outline, photo, placeOf, searchFrom } from "./photo.js";
import { remember } from "./route.js";

function tile(item, signal) {
  const name = nameOf(item);
  const ratio = Math.min(2.2, Math.max(0.65, item.width / item.height));
  const point = (event) => event.currentTarget.dispatchEvent(new CustomEvent("point", { bubbles: true, detail: item }));
  return h("li.tile", { style: { "--ratio": ratio }, onpointerenter: point, onfocusin: point },
    h("a.frame", { href: searchFrom(item), title: item.path, "aria-label": `Search from ${name}` },
      photo(item, signal), !item.identical && outline(item), badge(item),
      placeOf(item) && h("span.place", null, placeOf(item))),
    button(".expand", icon("expand"), () => details(item, signal), { "aria-label": `Details of ${name}` }),
    // The dialog offers these to the keyboard: here they would be five more stops a picture.
    h("div.colors", { "aria-hidden": "true" }, item.colors.map((color) =>
      colorLink(color, { tabindex: -1, style: { background: color.hex, "flex-grow": color.share * 100 } }))),
    h("div.caption", null, h("bdi", { title: name }, name), item.score != null && h("b", null, item.score.toFixed(2))));
}

export const tilesOf = (items, signal) => items.map((item) => tile(item, signal));

export const grid = (items, signal) => h("ul.tiles", null, tilesOf(items, signal));

/** A button that adds to `list`. `next` gives the new items, and whether still more follow.
 * Its `load()` does what a click does. */
export function moreButton(list, any, next) {
  const more = button(".more", "Show more", () => more.load(), { hidden: !any });
  more.load = async () => {
    more.disabled = true;
    try {
      const [items, follow] = await next();
      list.append(...items);
      items[0]?.querySelector("a")?.focus({ preventScroll: true });
      remember({ shown: list.children.length });
      Object.assign(more, { hidden: !follow, textContent: "Show more" });
    } catch (error) {
      more.textContent = `${error.message} Try again`;
    }
    more.disabled = false;
  };
  return more;
}

/** Arrow keys walk a grid. */
export function moveFocus(event) {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!step || event.altKey || event.metaKey || !event.target.matches?.("a.frame, a.mosaic")) return;
  const links = [...document.querySelectorAll("main a.frame, main a.mosaic")];
  const from = event.target.getBoundingClientRect();
  const distance = (link) => {
    const to = link.getBoundingClientRect();
    const down = (to.top - from.top) * step[1];
    return down < 8 ? Infinity : down * 100 + Math.abs(to.left + to.right - from.left - from.right);
  };
  const next = step[0]
    ? links[links.indexOf(event.target) + step[0]]
    : links.filter((link) => distance(link) < Infinity).sort((a, b) => distance(a) - distance(b))[0];
  next?.focus();
  event.preventDefault();
}
