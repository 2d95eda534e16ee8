// Requests to the gateway. A failure is an Error with words for the user.

const PATIENCE_MS = 15000;

async function request(path, options) {
  // A page opened as user:password@host cannot fetch addresses that are relative to it.
  const address = new URL(`api/${path}`, location.origin + location.pathname);
  let response;
  try {
    response = await fetch(address, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) });
  } catch {
    throw new Error("the gateway does not answer");
  }
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `the gateway answers ${response.status}`);
  return body;
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

export const remove = (path) => request(path, { method: "DELETE" });
