// Talks to the daemon, with the token.

class Refusal extends Error {
  /**
   * @param {number} status 0 if nothing answered
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export const hasStatus = (error, status) => error instanceof Refusal && error.status === status;

export const access = { token: localStorage.getItem("token") ?? "", locked: true };

/**
 * Keeps a token only if it works.
 * @param {string} token
 */
export async function unlock(token) {
  await request("GET", "recent", { token });
  Object.assign(access, { token, locked: false });
  localStorage.setItem("token", token);
}

/**
 * A template tag that escapes names for a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} names
 */
export function path(parts, ...names) {
  const dots = names.find((name) => name === "." || name === "..");
  if (dots) throw new Error(`A browser cannot use “${dots}” as a name`); // it would be read as a step in the path
  return String.raw(parts, ...names.map(encodeURIComponent));
}

/**
 * Addresses are relative, so that a reverse proxy can serve the page under any path.
 * @param {string} method
 * @param {string} address
 * @param {{ body?: object, query?: Record<string, string>, token?: string, signal?: AbortSignal }} options
 * @returns {Promise<any>} JSON, a Blob of audio, or null
 */
export async function request(method, address, { body, query, token = access.token, signal } = {}) {
  const response = await fetch(query ? `${address}?${new URLSearchParams(query)}` : address, {
    method,
    signal,
    headers: { Authorization: `Bearer ${token.replace(/[^!-~]/g, "")}` },
    body: body instanceof Blob ? body : body && JSON.stringify(body),
  }).catch(() => {
    throw new Refusal(0, "streamid is not answering. Check that it is running, then try again");
  });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  if (response.ok) return isJson ? response.json() : response.status === 204 ? null : response.blob();
  if (response.status === 401 && token === access.token) access.locked = true;
  throw new Refusal(response.status, isJson ? (await response.json()).message : `The answer was ${response.status}`);
}

/**
 * @param {string} address
 * @param {Record<string, string>} query
 */
export function openSocket(address, query) {
  const url = new URL(`${address}?${new URLSearchParams({ ...query, token: access.token })}`, location.href);
  return new WebSocket(url.href.replace(/^http/, "ws"));
}

/**
 * Loads something again whenever its revision has changed, one load at a time.
 * @param {() => Promise<void>} load
 * @param {(problem: unknown) => void} report is given null after a success
 * @returns {(revision: string) => Promise<void>}
 */
export function following(load, report) {
  let loaded = "";
  let busy = false;
  return async (revision) => {
    if (busy || revision === loaded) return;
    busy = true;
    try {
      await load();
      loaded = revision;
      report(null);
    } catch (error) {
      report(hasStatus(error, 0) ? null : error); // the banner says that
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
    busy = false;
  };
}
