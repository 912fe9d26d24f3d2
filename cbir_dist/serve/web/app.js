// Chooses the view for the address, and takes pictures that are dropped, pasted or picked.
// A view is {title, element, update(params, signal)}. It stays in place while only its options change.

import { json } from "./api.js";
import { browseView } from "./browse.js";
import { colorsView } from "./colors.js";
import { counted, fill, h, notice, skeleton } from "./dom.js";
import { duplicatesView } from "./duplicates.js";
import { go, here, pickFile, searchFile } from "./route.js";
import { searchView } from "./search.js";
import { failure } from "./states.js";
import { moveFocus } from "./tiles.js";

const VIEWS = new Map([
  ["browse", browseView],
  ["search", searchView],
  ["colors", colorsView],
  ["duplicates", duplicatesView],
]);
const STATUS_MILLISECONDS = 30_000;
const main = document.querySelector("main");
let shown, status, statusTime, leaving;

async function render() {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const { view, params } = here();
  const name = VIEWS.has(view) ? view : "browse";
  const scroll = history.state?.scroll;
  document.getElementById("details").close();
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  try {
    if (!status?.images || Date.now() - statusTime > STATUS_MILLISECONDS) await loadStatus(signal);
  } catch (error) {
    if (!signal.aborted) place({ element: failure(error) });
    return;
  }
  if (!status.images) return place({ element: emptyIndex() });
  const key = [name, ...["id", "upload", "node", "level"].map((part) => params.get(part))].join();
  if (shown?.key !== key) place({ key, ...VIEWS.get(name)(params, status) });
  await shown.update(params, signal);
  if (scroll != null && !signal.aborted) scrollTo(0, scroll);
}

async function loadStatus(signal) {
  if (!shown) fill(main, skeleton());
  status = await json("status", { failures: false }, { signal }).catch((error) => {
    if (error.kind !== "NotFoundError") throw error;
    return { images: 0 }; // nothing has been indexed yet
  });
  statusTime = Date.now();
  document.getElementById("count").textContent = counted(status.images, "picture");
}

function place(view) {
  fill(main, view.element);
  document.title = view.title ? `${view.title} · cbir` : "cbir";
  scrollTo(0, 0);
  if (shown) main.focus({ preventScroll: true });
  shown = view;
}

const emptyIndex = () =>
  notice("picture", "No pictures yet", "Add a folder, then load this page again. The server can keep running.",
    h("code", null, "cbir index ~/Pictures"));

history.scrollRestoration = "manual";
addEventListener("popstate", render);
addEventListener("keydown", moveFocus);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.hash);
});

function take(files) {
  if (!files.length) return;
  if (shown?.take) shown.take([...files]);
  else searchFile(files[0]);
}

const drop = document.getElementById("drop");
document.getElementById("pick").addEventListener("click", pickFile);
document.getElementById("file").addEventListener("change", ({ target }) => {
  if (target.files.length) searchFile(target.files[0]);
  target.value = "";
});
addEventListener("paste", (event) => take(event.clipboardData.files));
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  drop.hidden = false;
});
drop.addEventListener("dragleave", () => (drop.hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  drop.hidden = true;
  take(event.dataTransfer.files);
});

render();
