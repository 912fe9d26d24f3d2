// Search by a picture, which is an upload or one of the index, and by words.

import { json, show, thumbnail } from "./api.js";
import { cropper } from "./crop.js";
import { button, h, icon, nameOf } from "./dom.js";
import { send, showFile } from "./files.js";
import { conditions, filterBox } from "./filter.js";
import { outline } from "./photo.js";
import { folderMenu, showHits } from "./results.js";
import { change, pickFile, uploads } from "./route.js";
import { pickAgain } from "./states.js";
import { knowsWords, wordsBox } from "./words.js";

const MOST_OUTLINES = 9;
const QUERY_SIDE = 960;
const BY_PICTURE = ["verified_only", "by"];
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
  const at = params.get("at");
  const pictured = id !== null || Boolean(file);
  if (!pictured && (params.has("upload") || !params.get("text"))) {
    return { title: "Search", element: params.has("upload") ? pickAgain(pickFile) : dropZone(".tall"), update() {} };
  }

  const image = h("img", { alt: "", draggable: "false" });
  const name = h("bdi");
  const crop = cropper(image, (box) => change({ region: box && toPixels(box) }));
  const whole = button(".small", "Use the whole picture", () => {
    crop.stage.focus();
    change({ region: null });
  });
  const hint = h("span.quiet", null, "Drag a box to search with a part.");
  const query = h("div.query", { hidden: true }, crop.element, h("div.caption", null, name), hint, whole);
  const folders = folderMenu(status);
  const form = optionsForm(status, folders.field);
  const filter = filterBox();
  const words = pictured && knowsWords(status) && wordsBox("Add words, as “at night”", (text) => change({ text }));
  let found = [];
  const results = h("section", {
    "aria-label": "Results",
    onpoint: ({ detail }) => showMatches(detail.query_outline ? [detail] : found),
    onpointerleave: () => showMatches(found),
  });
  let scale, previewed, matches = [];

  /** Outline the regions of the query that these hits matched. */
  async function showMatches(hits) {
    await previewed;
    if (!scale) return;
    matches.forEach((match) => match.remove());
    matches = hits.filter((hit) => hit.query_outline && !hit.identical)
      .map((hit) => outline({ outline: hit.query_outline, width: scale[0], height: scale[1] }));
    image.after(...matches);
  }

  const toPixels = (box) => box.map((share, i) => Math.max(i >> 1, Math.round(share * scale[i % 2]))).join();

  async function preview() {
    const about = file ? await showFile(image, file, QUERY_SIDE) : await json(`images/${id}`, { at });
    if (!file) await show(image, await thumbnail({ ...about, time: at }, QUERY_SIDE));
    name.textContent = file ? file.name : nameOf(about);
    scale = [about.width, about.height];
    crop.stage.style.setProperty("--ratio", about.width / about.height);
    query.hidden = false;
  }

  async function update(params, signal) {
    const options = Object.fromEntries(OPTIONS.map((option) => [option, params.get(option)]));
    for (const input of form.elements) {
      if (input.type === "checkbox") input.checked = options[input.name] === "true";
      else input.value = options[input.name] ?? "";
    }
    options.where = conditions();
    filter.update();
    const text = params.get("text");
    if (words) words.value = text ?? "";
    for (const input of form.elements) input.closest("label").hidden = Boolean(text) && BY_PICTURE.includes(input.name);
    if (text) Object.assign(options, { text, verified_only: null, by: null });
    hint.hidden = Boolean(options.region);
    whole.hidden = !options.region;
    // With no preview the search still runs, and its error is the one that matters.
    previewed ??= pictured ? preview().catch(() => (previewed = null)) : Promise.resolve();
    previewed.then(() => {
      if (scale && !signal.aborted) crop.set(options.region?.split(",").map((n, i) => n / scale[i % 2]));
    });
    const ask = async (k) => file
      ? (await send(text ? "search/text" : "search", { ...options, k }, file, signal)).json()
      : json(text ? "search/text" : `images/${id}/similar`, { ...options, k, at, id: text && id }, { signal });
    await showHits(results, signal, ask, (hits) => {
      showMatches((found = hits.filter((hit) => hit.query_outline && !hit.identical).slice(0, MOST_OUTLINES)));
      return text ? null : unconfirmed(hits, options, id, status);
    });
  }

  return { title: "Search", element: h("div.split", null, h("aside.panel", null, query, words, form, filter.element), results), update };
}

/** What to say if no hit is confirmed. That is never proof that the index lacks the picture. */
function unconfirmed(hits, options, id, status) {
  if (hits.some((hit) => (hit.verified || hit.identical) && hit.id !== id)) return null;
  if (!hits.length && options.verified_only !== "true") return null;
  const narrowed = [
    options.region && "this part of the picture",
    options.folder && "this folder",
    options.where.length && "the pictures that meet the filter",
  ].filter(Boolean);
  return {
    title: hits.some((hit) => hit.id === id) ? "No other picture is confirmed" : "No confirmed match",
    text: [
      narrowed.length && `The search used only ${narrowed.join(" and ")}.`,
      options.verified_only === "true"
        ? "A plain or blurred picture may be in the index all the same: turn off “Only verified” to look for it."
        : hits.some((hit) => hit.id !== id) && "These only look alike.",
      !status.keypoints && "This index has no keypoints, so it confirms only identical files.",
    ].filter(Boolean).join(" "),
  };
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
          h("option", { value: "lcf" }, "Colour layout"),
          knowsWords(status) && h("option", { value: "text" }, "Meaning"))),
    folderField);
}
