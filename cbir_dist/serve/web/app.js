// Chooses the view for the address, and takes pictures that are dropped, pasted or picked.
// A view is {title, element, update(params, signal)}. It stays in place while only its options change.
// One with `live` is also updated when the index changes.

import { json } from "./api.js";
import { browseView } from "./browse.js";
import { colorsView } from "./colors.js";
import { counted, fill, h, notice, skeleton } from "./dom.js";
import { duplicatesView } from "./duplicates.js";
import { dropped } from "./files.js";
import { go, here, href, pickFile, remember, searchFile } from "./route.js";
import { searchView } from "./search.js";
import { failure } from "./states.js";
import { moveFocus } from "./tiles.js";
import { knowsWords, wordsBox } from "./words.js";

const VIEWS = new Map([
  ["browse", browseView],
  ["search", searchView],
  ["colors", colorsView],
  ["duplicates", duplicatesView],
]);
const STATUS_MILLISECONDS = 3000;
const main = document.querySelector("main");
const words = wordsBox("Search by words", (text) => text && go(href("search", { text })));
let shown, address, status, leaving;

const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());

async function render(keepScroll) {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const { view, params } = here();
  const name = VIEWS.has(view) ? view : "browse";
  const scroll = history.state?.scroll;
  address = location.hash;
  closeDialogs();
  for (const link of document.querySelectorAll(".bar nav a")) {
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  try {
    if (!status?.images) await loadStatus(signal);
  } catch (error) {
    if (!signal.aborted) place({ element: failure(error) });
    return;
  }
  if (!status.images) return place({ element: emptyIndex(), live: true });
  const onlyWords = name === "search" && !params.has("id") && !params.has("upload") && params.get("text");
  words.value = onlyWords || "";
  const key = [name, Boolean(onlyWords), ...["id", "at", "upload", "node", "level"].map((part) => params.get(part))].join();
  if (shown?.key !== key) place({ key, ...VIEWS.get(name)(params, status) });
  else if (!keepScroll && scroll == null) scrollTo(0, 0);
  await shown.update(params, signal);
  if (scroll != null && !signal.aborted) scrollTo(0, scroll);
}

async function loadStatus(signal) {
  if (!shown) fill(main, skeleton());
  status = await json("status", { failures: false }, { signal }).catch((error) => {
    if (error.kind !== "NotFoundError") throw error;
    return { images: 0 }; // nothing has been indexed yet
  });
  document.getElementById("count").textContent = counted(status.images, "picture");
  if (status.spaces && knowsWords(status) && !words.isConnected) document.getElementById("count").before(words);
}

/** Follow the index, so that totals stay true while it grows. */
async function watch() {
  const before = status;
  if (before && !document.hidden && !document.querySelector("dialog[open]")) {
    await loadStatus().catch(() => {}); // the next thing that the user asks for reports it
    if (shown?.live && status.images !== before.images) {
      remember({ scroll: scrollY });
      await render();
    }
  }
  setTimeout(watch, STATUS_MILLISECONDS);
}

function place(view) {
  fill(main, view.element);
  document.title = view.title ? `${view.title} · cbir` : "cbir";
  scrollTo(0, 0);
  if (shown) main.focus({ preventScroll: true });
  shown = view;
}

const emptyIndex = () =>
  notice("picture", "No pictures yet", "Add a folder. The server can keep running, and this page will follow.",
    h("code", null, "cbir index ~/Pictures"));

history.scrollRestoration = "manual";
addEventListener("went", ({ detail }) => render(detail.replace));
// Two entries have one address only if a dialog made the second.
addEventListener("popstate", () => (location.hash === address ? closeDialogs() : render()));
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
for (const kind of ["dragenter", "dragover"]) {
  addEventListener(kind, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    drop.hidden = false;
  });
}
drop.addEventListener("dragleave", () => (drop.hidden = true));
addEventListener("drop", (event) => {
  event.preventDefault();
  drop.hidden = true;
  take(dropped(event.dataTransfer));
});

render();
setTimeout(watch, STATUS_MILLISECONDS);
