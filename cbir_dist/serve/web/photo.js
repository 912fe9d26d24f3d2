// A picture, and what is drawn on or beside it.

import { show, thumbnail } from "./api.js";
import { h, icon } from "./dom.js";
import { showFile } from "./files.js";
import { go, href } from "./route.js";

const MOST_SIDE = 4096;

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
      if (item.file) await showFile(image, item.file, side, signal);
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

/** As `photo`, with every pixel up to the server's limit. */
export const fullPhoto = (item, signal) =>
  photo(item, signal, Math.max(16, Math.min(MOST_SIDE, Math.max(item.width, item.height))));

/** The matching region. It scales as an image with `object-fit: contain` does. */
export function outline({ outline, width, height }) {
  if (!outline) return null;
  const points = outline.join(" ");
  return h("svg.outline", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    h("path", { d: `M0,0 H${width} V${height} H0 Z M${points} Z` }),
    h("polygon", { points }));
}

/** Such as "1:02" or "page 3". Null for a photo. */
export function placeOf({ time, page }) {
  if (time == null) return page == null ? null : `page ${page}`;
  return new Date(1000 * time).toISOString().slice(11, 19).replace(/^00:0?|^0/, "");
}

/** The address of a search from an indexed picture: for a video or a document, from this frame or page. */
export const searchFrom = ({ id, time, page }) => href("search", { id, at: page ?? time });

export function badge(hit) {
  if (!hit.identical && !hit.verified) return null;
  return h("span.badge", null, icon("check"), hit.identical ? "Identical" : "Verified");
}

/** A mouse acts as it presses: on so small a target, a hand that moves would lose the click. */
export function colorLink({ hex }, attributes, ...children) {
  const address = href("colors", { color: `${hex}:100` });
  const onpointerdown = ({ pointerType, button, ctrlKey, metaKey, shiftKey }) =>
    void (pointerType !== "mouse" || button || ctrlKey || metaKey || shiftKey || go(address));
  return h("a", { href: address, title: `Search for ${hex}`, draggable: "false", onpointerdown, ...attributes },
    ...children);
}
