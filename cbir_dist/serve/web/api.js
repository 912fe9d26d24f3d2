// Calls to the server. The token lives in localStorage, which, unlike a cookie, other ports cannot read.

const linked = new URLSearchParams(location.search).get("token");
if (linked !== null) {
  localStorage.setItem("token", linked.trim());
  history.replaceState(null, "", location.pathname + location.hash);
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

export async function thumbnail({ id, path, width, height }, side, signal) {
  // Another index served later on this port has other pictures under the same ids: keep the cache apart.
  const v = [...`${path}${width}x${height}`].reduce((sum, c) => (sum * 31 + c.codePointAt(0)) >>> 0, 0);
  return (await request(`images/${id}/thumbnail`, { side, v }, { signal })).blob();
}

/** Show a blob in an image. Rejects if the browser cannot decode it. */
export function show(image, blob) {
  const url = URL.createObjectURL(blob);
  return new Promise((resolve, reject) => {
    Object.assign(image, { onload: resolve, onerror: reject, src: url });
  }).finally(() => URL.revokeObjectURL(url));
}

/** Show a user's file, through the server if it is HEIC, TIFF or RAW. Returns its upright size. */
export async function showFile(image, file, signal) {
  try {
    await show(image, file);
    return { width: image.naturalWidth, height: image.naturalHeight };
  } catch {
    const response = await request("preview", null, { body: file, signal });
    await show(image, await response.blob());
    const [width, height] = response.headers.get("Image-Size").split(",").map(Number);
    return { width, height };
  }
}
