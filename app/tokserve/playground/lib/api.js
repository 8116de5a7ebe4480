// Calls to the service. A request is `{ path, body }` for POST or `{ path, query }` for GET.

import { setting } from "./storage.js";

export const apiKey = setting("sessionStorage", "key");

export class ApiError extends Error {
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** Paths have no slash in front: they start at the page's base, which includes any gateway's prefix. */
export function urlOf({ path, query = {} }) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value !== undefined));
  return url.href;
}

/** The response, whatever its status. A `body` that is a string goes as it is. */
export async function send(request, signal) {
  const { body } = request;
  const headers = {};
  // Not Authorization, which a gateway in front may use for its own login. A header holds bytes, so UTF-8 by hand.
  if (apiKey.get()) headers["X-API-Key"] = String.fromCharCode(...new TextEncoder().encode(apiKey.get()));
  if (body !== undefined) headers["Content-Type"] = "application/json";
  try {
    return await fetch(urlOf(request), {
      method: body === undefined ? "GET" : "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      headers,
      signal,
    });
  } catch {
    signal?.throwIfAborted();
    throw new ApiError("unreachable", "Check your connection, and that the server is running.");
  }
}

/** The answer, or an ApiError. */
export async function call(request, signal) {
  const response = await send(request, signal);
  const answer = await response.json().catch(() => null);
  signal?.throwIfAborted();
  if (response.ok && answer) return answer;
  if (answer?.error?.message) throw new ApiError(answer.error.code, answer.error.message);
  throw new ApiError(
    "unreachable",
    `The answer, with status ${response.status}, is not tokserve's. Check the gateway.`,
  );
}
