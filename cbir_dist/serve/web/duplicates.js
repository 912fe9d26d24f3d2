// Groups of copies in the index, or of files that the user brings.

import { json } from "./api.js";
import { announce, baseName, button, counted, fill, h, notice, sizeText } from "./dom.js";
import { change, goWithFiles, href, uploads } from "./route.js";
import { load } from "./states.js";
import { moreButton, photo } from "./tiles.js";

const PAGE = 20;
const FORM_FILES = 1000;
const FORM_BYTES = 32 * 2 ** 20;
const LEVELS = { photo: "Copies of a photo", scene: "Shots of a scene" };

export function duplicatesView(params, status) {
  const files = uploads.get(params.get("upload"));
  const level = params.get("level") === "scene" ? "scene" : "photo";
  const take = (files) => goWithFiles("duplicates", files, { level });
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange: () => take([...input.files]) });
  const summary = h("span.quiet");
  const area = h("section");

  const levels = Object.entries(LEVELS).map(([value, label]) =>
    button("", label, () => change({ level: value }), { "aria-pressed": String(value === level) }));

  async function inIndex(signal) {
    const ask = (more) => json("duplicates", { level, limit: PAGE, ...more }, { signal });
    let page = await ask({ limit: history.state?.shown ?? PAGE });
    while (!page.done) page = await ask({ refresh: false });
    if (!page.total) return notice("check", "No duplicates", "Every picture in the index is one of a kind.");
    summary.textContent = `${counted(page.total, "group")} · ${sizeText(page.reclaimable_bytes)} in extra files`;
    const cards = () => page.groups.map((group) => card(group.members, signal));
    const list = h("ul.copies", null, cards());
    return [list, moreButton(list, page.next_offset !== null, async () => {
      page = await ask({ offset: page.next_offset, refresh: false });
      return [cards(), page.next_offset !== null];
    })];
  }

  async function ofFiles(signal) {
    const groups = [];
    for (const body of forms(files)) groups.push(...(await json("duplicates", { level }, { body, signal })));
    const named = (copy) => (copy.id === null ? { ...copy, file: files[copy.path], path: files[copy.path].name } : copy);
    const members = groups.map((group) => group.members.map(named));
    const known = new Set(members.flat().map((copy) => copy.file).filter(Boolean));
    summary.textContent = `${known.size} of ${counted(files.length, "file")} already in the index`;
    if (!known.size) return notice("check", "Nothing you already have", "No copy of these files is in the index.");
    return h("ul.copies", null, members.map((group) => card(group, signal)));
  }

  async function update(_, signal) {
    fill(area, h("div.notice", null,
      h("progress", { "aria-label": "Comparing" }),
      h("h2", null, "Comparing pictures"),
      h("p", null, "A large collection takes minutes. You can search meanwhile.")));
    await load(area, signal, () => (files ? ofFiles : inIndex)(signal));
    if (summary.textContent) announce(summary.textContent);
  }

  const element = h("div", null,
    h("div.heading", null,
      h("h1", null, files ? "Your files" : "Duplicates"),
      summary,
      h("div.tools", null,
        status.keypoints && h("div.segments", { role: "group", "aria-label": "How alike" }, levels),
        button("", "Do I have these?", () => input.click(), { title: "Compare files without adding them" }),
        input)),
    !status.keypoints && h("p.quiet", null, "This index has no keypoints, so crops and turned copies are not found."),
    area);
  return { title: "Duplicates", element, update, take };
}

/** The files in requests that stay under the server's limits. Each goes by its position, as names may repeat. */
function* forms(files) {
  let [body, count, size] = [new FormData(), 0, 0];
  for (const [i, file] of files.entries()) {
    if (count && (count === FORM_FILES || size + file.size > FORM_BYTES)) {
      yield body;
      [body, count, size] = [new FormData(), 0, 0];
    }
    body.append("image", file, String(i));
    [count, size] = [count + 1, size + file.size];
  }
  yield body;
}

const card = (members, signal) => h("li.panel", null, members.map((copy) => member(copy, signal)));

function member(copy, signal) {
  const name = baseName(copy.path);
  const frame = copy.file
    ? h("div.frame", null, photo(copy, signal), h("span.badge.yours", null, "Your file"))
    : h("a.frame", { href: href("search", { id: copy.id }), "aria-label": `Search from ${name}` }, photo(copy, signal));
  return h("div.copy", null,
    frame,
    h("div.tags", null, copy.relation.map((word) => h(word === "best" ? "span.best" : "span", null, word))),
    h("bdi", null, name),
    h("small.quiet", null, `${copy.width} × ${copy.height} · ${sizeText(copy.size)}`),
    !copy.file && h("small.quiet.folder", { title: copy.path }, h("bdi", null, copy.path.slice(0, -name.length))));
}
