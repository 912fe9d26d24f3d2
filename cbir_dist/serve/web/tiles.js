// Pictures in a grid, and the dialog that shows one large.

import { show, showFile, thumbnail } from "./api.js";
import { baseName, button, counted, fill, h, icon, percent } from "./dom.js";
import { href, remember } from "./route.js";

const loaders = new WeakMap();
const nearby = new IntersectionObserver(
  (changes) => {
    for (const { target } of changes.filter((change) => change.isIntersecting)) {
      nearby.unobserve(target);
      loaders.get(target)();
    }
  },
  { rootMargin: "400px" },
);

/** An indexed picture or a user's file, loaded when it comes near the screen. */
export function photo(item, signal, side = devicePixelRatio > 1.5 ? 640 : 400) {
  const image = h("img", { alt: "", draggable: "false" });
  loaders.set(image, async () => {
    try {
      if (item.file) await showFile(image, item.file, signal);
      else await show(image, await thumbnail(item, side, signal));
      image.classList.add("loaded");
    } catch (error) {
      if (signal.aborted) return;
      image.replaceWith(h("span.offline", { title: error.message }, icon("picture"), "No preview"));
    }
  });
  nearby.observe(image);
  signal.addEventListener("abort", () => nearby.unobserve(image));
  return image;
}

/** The matching region, with the rest dimmed. It scales as an image with `object-fit: contain` does. */
function outline({ outline, width, height }) {
  if (!outline) return null;
  const points = outline.join(" ");
  return h("svg.outline", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    h("path", { d: `M0,0 H${width} V${height} H0 Z M${points} Z` }),
    h("polygon", { points }));
}

function badge(hit) {
  if (!hit.identical && !hit.verified) return null;
  return h("span.badge", null, icon("check"), hit.identical ? "Identical" : "Verified");
}

const colorLink = ({ hex }, attributes, ...children) =>
  h("a", { href: href("colors", { color: `${hex}:50` }), title: `Search for ${hex}`, ...attributes },
    ...children);

function tile(item, signal) {
  const name = baseName(item.path);
  const ratio = Math.min(2.2, Math.max(0.65, item.width / item.height));
  return h("li.tile", { style: { "--ratio": ratio } },
    h("a.frame", { href: href("search", { id: item.id }), title: item.path, "aria-label": `Search from ${name}` },
      photo(item, signal), !item.identical && outline(item), badge(item)),
    button(".expand", icon("expand"), () => details(item, signal), { "aria-label": `Details of ${name}` }),
    // The dialog offers these to the keyboard: here they would be five more stops a picture.
    h("div.colors", { "aria-hidden": "true" }, item.colors.map((color) =>
      colorLink(color, { tabindex: -1, style: { background: color.hex, "flex-grow": color.share * 100 } }))),
    h("div.caption", null, h("bdi", null, name), item.score != null && h("b", null, item.score.toFixed(2))));
}

export const tilesOf = (items, signal) => items.map((item) => tile(item, signal));

export const grid = (items, signal) => h("ul.tiles", null, tilesOf(items, signal));

/** A button that adds to `list`. `next` gives the new items, and whether still more follow. */
export function moreButton(list, any, next) {
  const more = button(".more", "Show more", async () => {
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
  }, { hidden: !any });
  return more;
}

function details(item, signal) {
  const dialog = document.getElementById("details");
  const fact = (name, value) => [h("dt", null, name), h("dd", null, value)];
  const palette = item.colors.map(({ hex, share }) => `${hex}:${Math.max(1, Math.round(share * 100))}`);
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  fill(dialog,
    h("div.large", null, photo(item, signal, 1400), !item.identical && outline(item), badge(item)),
    h("div.facts", null,
      h("div.heading", null,
        h("h2", null, h("bdi", null, baseName(item.path))),
        button(".plain", icon("close"), () => dialog.close(), { "aria-label": "Close" })),
      h("dl", null,
        fact("Path", h("bdi.path", null, item.path)),
        fact("Size", `${item.width} × ${item.height}`),
        item.score != null && fact("Score", item.score.toFixed(3)),
        item.inliers > 0 && fact("Match", `${counted(item.inliers, "point")} agree`)),
      h("div.chips", null, item.colors.map((color) =>
        colorLink(color, null, h("i", { style: { background: color.hex } }), percent(color.share)))),
      h("a.button.primary", { href: href("search", { id: item.id }) }, "Search from this picture"),
      palette.length > 0 && h("a.button", { href: href("colors", { color: palette }) }, "Search by its colours")));
  dialog.showModal();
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
