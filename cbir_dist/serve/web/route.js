// Addresses. All that a view shows is in the address, or for an upload in its history entry.

import { queryString } from "./api.js";

export function href(view, params) {
  const query = queryString(params);
  return `#/${view}${query && "?"}${query}`;
}

export function here() {
  const [view, query] = location.hash.slice(2).split("?");
  return { view, params: new URLSearchParams(query) };
}

/** Keep something with this history entry, for when the back button returns to it. */
export const remember = (state) => history.replaceState({ ...history.state, ...state }, "");

export function go(address, state = {}) {
  remember({ scroll: scrollY });
  history[address === location.hash ? "replaceState" : "pushState"](state, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Go to this view with some parameters changed. */
export function change(changes) {
  const { view, params } = here();
  const kept = Object.fromEntries([...params.keys()].map((name) => [name, params.getAll(name)]));
  go(href(view, { ...kept, ...changes }), { file: history.state?.file });
}

export const searchFile = (file) => go(href("search", { upload: Date.now().toString(36) }), { file });

export const pickFile = () => document.getElementById("file").click();
