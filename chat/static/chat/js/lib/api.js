import { pageConfig } from "../page.js";

const REQUEST_TIMEOUT_MS = 30_000;
const UPLOAD_TIMEOUT_MS = 900_000;

let isRedirectingToLogin = false;

export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  /** Whether the server rejected the request itself, so that a retry cannot succeed. */
  get isPermanent() {
    return this.status >= 400 && this.status < 500 && ![401, 408, 429].includes(this.status);
  }
}

export function getJson(path, query = {}) {
  const params = Object.entries(query).filter(([, value]) => value);
  return sendRequest(params.length ? `${path}?${new URLSearchParams(params)}` : path);
}

export function postJson(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": pageConfig.csrfToken };
  return sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) });
}

export function postWithFiles(path, values, files) {
  const body = new FormData();
  body.append("json", JSON.stringify(values));
  files.forEach((file) => body.append("files", file));
  return sendRequest(
    path,
    { method: "POST", headers: { "X-CSRFToken": pageConfig.csrfToken }, body },
    UPLOAD_TIMEOUT_MS,
  );
}

async function sendRequest(path, options, timeoutMs = REQUEST_TIMEOUT_MS) {
  let response;
  try {
    const signal = AbortSignal.timeout(timeoutMs);
    response = await fetch(pageConfig.apiUrl + path, { ...options, signal, cache: "no-store" });
    if (response.ok) return await response.json();
  } catch {
    throw new ApiError(gettext("Superchat cannot be reached."));
  }
  if (response.status === 401) redirectToLogin();
  const { error } = await response.json().catch(() => ({}));
  const fallbackMessage = interpolate(gettext("The server answered with error %s."), [response.status]);
  throw new ApiError(error ?? fallbackMessage, response.status);
}

/** Redirects only once: if the user stays to copy unsaved text, each retry would otherwise prompt again. */
function redirectToLogin() {
  if (isRedirectingToLogin) return;
  isRedirectingToLogin = true;
  location.assign(
    `${pageConfig.loginUrl}?${new URLSearchParams({ next: location.pathname + location.search })}`,
  );
}

addEventListener("pageshow", () => (isRedirectingToLogin = false));
