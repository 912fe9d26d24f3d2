// Calls to the server. The token lives in localStorage, which, unlike a cookie, other ports cannot read.

const linked = new URLSearchParams(location.search).get("token")?.trim();
if (linked !== undefined) {
  history.replaceState(null, "", location.pathname + location.hash);
  // An old link must not replace a token that works.
  const response = await fetch("api/access", { headers: { Authorization: `Bearer ${linked}` } }).catch(() => null);
  if (response?.ok) localStorage.setItem("token", linked);
}

export class ApiError extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/** A query string from an object or from pairs. An array repeats its name; null and "" are left out. */
export function queryString(params) {
  const pairs = params instanceof URLSearchParams ? [...params] : Object.entries(params ?? {});
  const given = pairs.flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(given.filter(([, value]) => value != null && value !== "")).toString();
}

/** GET, or POST `body`. A busy server is asked twice more. */
export async function request(path, params, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  for (let tries = 2; ; tries--) {
    let response;
    try {
      const method = body ? "POST" : "GET";
      response = await fetch(`api/${path}?${queryString(params)}`, { method, headers, body, signal });
    } catch {
      signal?.throwIfAborted();
      throw new ApiError("UnreachableError", "The server does not answer. Is cbir serve still running?");
    }
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({ message: `The server said ${response.status}.` }));
    if (problem.error !== "OverloadedError" || !tries) throw new ApiError(problem.error, problem.message);
    await new Promise((done) => setTimeout(done, 1000 * response.headers.get("Retry-After")));
  }
}

export const json = async (...call) => (await request(...call)).json();

let known;

/** What this token may do, and the server's limits. */
export const access = async () => (known ??= await json("access"));

/** The browser caches it by the file's hash, since an id stays with a file whose content changes. */
export const thumbnail = async ({ id, hash, time, page }, side, signal) =>
  (await request(`images/${id}/thumbnail`, { side, v: hash, at: page ?? time }, { signal })).blob();

/** Show a blob in an image. Rejects if the browser cannot decode it. */
export function show(image, blob) {
  const url = URL.createObjectURL(blob);
  return new Promise((resolve, reject) => {
    Object.assign(image, { onload: resolve, onerror: reject, src: url });
  }).finally(() => URL.revokeObjectURL(url));
}
