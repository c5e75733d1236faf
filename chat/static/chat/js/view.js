/** The current view. It is stored in the URL, so reloads, links and Back all work. */

import { createSignal } from "./lib/signal.js";

const SCREENS = [...document.querySelectorAll("[data-screen]")].map(({ dataset }) => dataset.screen);
const TICKET_SCREENS = ["steps", "changes"];

export const viewChanged = createSignal();

/** One of `topic`, `untagged` and `ticket` filters the stream. `show` names a screen that replaces it. */
export function getCurrentView() {
  const { show, ...query } = Object.fromEntries(new URLSearchParams(location.search));
  const ticket = Number(query.ticket) || null;
  const topic = (!ticket && query.topic) || null;
  const isValidScreen = SCREENS.includes(show) && TICKET_SCREENS.includes(show) === Boolean(ticket);
  const untagged = !ticket && !topic && "untagged" in query;
  return { ...query, ticket, topic, untagged, show: isValidScreen ? show : null };
}

/** Return the API query parameters that select the messages of a view. */
export const getViewFilter = ({ topic, untagged, ticket }) => ({
  topic,
  ticket,
  untagged: untagged ? 1 : null,
});

export const getTurns = ({ turn, turns }) => turns ?? (turn ? [turn] : []);

export function isInView({ topic, untagged, ticket }, message) {
  if (ticket)
    return message.ticket?.number === ticket || getTurns(message).some((turn) => turn.ticket === ticket);
  if (topic) return message.tags.includes(topic);
  return !untagged || message.tags.length === 0;
}

export function buildViewUrl(view = {}) {
  const params = Object.entries({ ...view, ...getViewFilter(view) }).filter(([, value]) => value);
  return params.length ? `?${new URLSearchParams(params)}` : location.pathname;
}

/** Return the attributes of a link that opens `view` without a page load. */
export const buildLinkAttributes = (view) => ({ href: buildViewUrl(view), "data-view": true });

export function setAriaCurrent(link, isCurrent) {
  if (isCurrent) link.setAttribute("aria-current", "page");
  else link.removeAttribute("aria-current");
}

export function navigateTo(url, { replace = false } = {}) {
  if (replace || new URL(url, location.href).href === location.href) history.replaceState(null, "", url);
  else history.pushState(null, "", url);
  viewChanged.emit();
}

export const isPlainClick = (event) => !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey);

addEventListener("popstate", () => viewChanged.emit());

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-view]");
  if (!link || event.defaultPrevented || !isPlainClick(event)) return;
  event.preventDefault();
  navigateTo(link.href);
});
