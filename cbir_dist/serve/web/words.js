// The box for a search by words. They are the `text` of the address.

import { h } from "./dom.js";

export const knowsWords = (status) => status.spaces.some((space) => space.name === "text");

/** `search(text)` is called on Enter, and when the box is cleared. */
export function wordsBox(placeholder, search) {
  return h("input.words", {
    type: "search",
    name: "text",
    placeholder,
    maxlength: 2000,
    "aria-label": placeholder,
    oninput: ({ target }) => void (target.value || search(null)),
    onkeydown: (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      search(event.target.value.trim() || null);
    },
  });
}
