// Search by a picture: an upload, or one of the index.

import { json, show, showFile, thumbnail } from "./api.js";
import { cropper } from "./crop.js";
import { baseName, button, h, icon } from "./dom.js";
import { folderMenu, showHits } from "./results.js";
import { change, pickFile, uploads } from "./route.js";

const OPTIONS = ["region", "by", "folder", "verified_only", "exact"];

export const dropZone = (selector = "") =>
  button(`.zone${selector}`, [
    icon("picture"),
    h("span", null,
      h("strong", null, "Find pictures by picture"),
      h("span.quiet", null, "Drop one here, paste it, or choose a file. A crop or a screenshot will do.")),
  ], pickFile);

export function searchView(params, status) {
  const id = params.get("id") && Number(params.get("id"));
  const file = uploads.get(params.get("upload"))?.[0];
  if (id === null && !file) return { title: "Search", element: dropZone(".tall"), update() {} };

  const image = h("img", { alt: "", draggable: "false" });
  const name = h("bdi");
  const crop = cropper(image, (box) => change({ region: box && toPixels(box) }));
  const whole = button(".small", "Use the whole picture", () => {
    crop.element.focus();
    change({ region: null });
  });
  const hint = h("span.quiet", null, "Drag a box to search with a part.");
  const query = h("div.query", { hidden: true }, crop.element, h("div.caption", null, name), hint, whole);
  const folders = folderMenu(status);
  const form = optionsForm(status, folders.field);
  const results = h("section", { "aria-label": "Results" });
  let scale, previewed;

  const toPixels = (box) => box.map((share, i) => Math.max(i >> 1, Math.round(share * scale[i % 2]))).join();

  async function preview() {
    const about = file ? await showFile(image, file) : await json(`images/${id}`);
    if (!file) await show(image, await thumbnail(about, 800));
    name.textContent = file ? file.name : baseName(about.path);
    scale = [about.width, about.height];
    crop.element.style.setProperty("--ratio", about.width / about.height);
    query.hidden = false;
  }

  async function update(params, signal) {
    const options = Object.fromEntries(OPTIONS.map((option) => [option, params.get(option)]));
    for (const input of form.elements) {
      if (input.type === "checkbox") input.checked = options[input.name] === "true";
      else input.value = options[input.name] ?? "";
    }
    hint.hidden = Boolean(options.region);
    whole.hidden = !options.region;
    // With no preview the search still runs, and its error is the one that matters.
    previewed ??= preview().catch(() => (previewed = null));
    previewed.then(() => {
      if (scale && !signal.aborted) crop.set(options.region?.split(",").map((n, i) => n / scale[i % 2]));
    });
    const path = file ? "search" : `images/${id}/similar`;
    const ask = (k) => json(path, { ...options, k }, { body: file, signal });
    const whenNone = options.verified_only
      ? "No picture shows this very scene. Turn off “Only verified” to see ones that look alike."
      : "No picture in this folder can be searched yet.";
    await showHits(results, signal, ask, whenNone);
  }

  return { title: "Search", element: h("div.split", null, h("aside.panel", null, query, form), results), update };
}

function optionsForm(status, folderField) {
  const toggle = (name, label, help) =>
    h("label.toggle", null,
      h("input", { type: "checkbox", name, onchange: ({ target }) => change({ [name]: target.checked || null }) }),
      h("span", null, label, h("small.quiet", null, help)));
  return h("form.options", null,
    status.keypoints && toggle("verified_only", "Only verified", "Matching points show one scene"),
    toggle("exact", "Search every cluster", "Slower, and misses nothing"),
    status.spaces.some((space) => space.name === "lcf") &&
      h("label.field", null, "Compare",
        h("select", { name: "by", onchange: ({ target }) => change({ by: target.value }) },
          h("option", { value: "" }, "Everything"),
          h("option", { value: "lcf" }, "Colour layout"))),
    folderField);
}
