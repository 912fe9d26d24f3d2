// One picture, large, with its facts.

import { button, copyButton, counted, fill, h, icon, isUpload, nameOf, percent } from "./dom.js";
import { badge, colorLink, fullPhoto, outline, placeOf, searchFrom } from "./photo.js";
import { href, showDialog } from "./route.js";
import { linkedPanes } from "./zoom.js";

export function details(item, signal) {
  const dialog = document.getElementById("details");
  const fact = (name, ...value) => [h("dt", null, name), h("dd", null, ...value)];
  const palette = item.colors.map(({ hex, share }) => `${hex}:${Math.max(1, Math.round(share * 100))}`);
  const copied = (name, text) => {
    const value = h("bdi.path", null, text);
    return fact(name, value, copyButton(`Copy the ${name.toLowerCase()}`, value));
  };
  const meta = Object.entries(item.meta).flatMap(([name, value]) =>
    fact(h("bdi", null, name), h("bdi", null, typeof value === "string" ? value : JSON.stringify(value))));
  const zoom = linkedPanes(1);
  const actions = [["Zoom in", "+", zoom.zoomIn, "="], ["Zoom out", "-", zoom.zoomOut], ["Whole", "0", zoom.whole]];

  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.onkeydown = ({ key, ctrlKey, metaKey }) =>
    void (ctrlKey || metaKey || actions.find(([, first, , second]) => [first, second].includes(key))?.[2]());
  fill(dialog,
    h("div.large", null, zoom.panes, badge(item),
      h("div.keys", null, actions.map(([label, key, action]) =>
        button(".small", [label, h("kbd", null, key)], action, { "aria-keyshortcuts": key })))),
    h("div.facts", null,
      h("div.heading", null,
        h("h2", null, h("bdi", null, nameOf(item))),
        button(".plain", icon("close"), () => dialog.close(), { "aria-label": "Close", autofocus: true })),
      h("dl", null,
        item.key !== item.path && copied("Key", item.key),
        !isUpload(item) && copied("Path", item.path),
        placeOf(item) && fact("At", placeOf(item)),
        fact("Size", `${item.width} × ${item.height}`),
        item.score != null && fact("Score", item.score.toFixed(3)),
        item.inliers > 0 && fact("Match", `${counted(item.inliers, "point")} agree`)),
      meta.length > 0 && h("dl.meta", null, meta),
      h("div.chips", null, item.colors.map((color) =>
        colorLink(color, null, h("i", { style: { background: color.hex } }), percent(color.share)))),
      h("a.button.primary", { href: searchFrom(item) }, "Search from this picture"),
      palette.length > 0 && h("a.button", { href: href("colors", { color: palette }) }, "Search by its colours")));
  showDialog(dialog);
  zoom.show({ ...item, image: [fullPhoto(item, signal), !item.identical && outline(item)] });
}
