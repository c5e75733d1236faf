/** The screens that replace the stream. A long list is paginated through the URL, so its size is bounded. */

import { getById, createElement, renderIfChanged } from "./lib/dom.js";
import { createRefresher } from "./lib/refresher.js";
import { onFrame } from "./lib/socket.js";
import { buildViewUrl, getCurrentView, buildLinkAttributes, viewChanged } from "./view.js";

const DEFAULT_COOLDOWN_MS = 100;

export const getScreenElement = (name) => document.querySelector(`[data-screen="${name}"]`);

/** While the screen `name` is open, pass each result of `load` to `render`. Returns a refresh function. */
export function registerScreen(name, load, render, { cooldownMs = DEFAULT_COOLDOWN_MS } = {}) {
  const element = getScreenElement(name);
  const errorElement = createElement("p", { class: "errorlist", role: "alert" });
  element.prepend(errorElement);
  let renderedQueryString;

  function showError(text) {
    errorElement.textContent = text;
    element.ariaBusy = "false";
  }

  async function updateScreen() {
    const view = getCurrentView();
    const queryString = location.search;
    if (view.show !== name) return;
    const response = await load(view);
    if (queryString !== location.search) return;
    showError("");
    render(response, view);
    if (renderedQueryString !== queryString) element.scrollTop = 0;
    renderedQueryString = queryString;
  }

  const refresh = createRefresher(updateScreen, { cooldownMs, onError: showError });
  viewChanged.listen(() => {
    element.ariaBusy = String(renderedQueryString !== location.search);
    refresh();
  });
  onFrame("connected", refresh);
  return refresh;
}

/** Render links to the first page of the current list and, if `olderCursor` is set, to the next page. */
export function renderPager(element, olderCursor) {
  const view = getCurrentView();
  const createLink = (before, label) =>
    createElement("a", { class: "button", ...buildLinkAttributes({ ...view, before }) }, label);
  renderIfChanged(element, [buildViewUrl(view), olderCursor], () => [
    view.before && createLink(null, gettext("Newest")),
    olderCursor && createLink(olderCursor, gettext("Older")),
  ]);
}

viewChanged.listen(() => {
  const { show, ticket } = getCurrentView();
  for (const screen of document.querySelectorAll("[data-screen]"))
    screen.hidden = screen.dataset.screen !== show;
  getById("scroller").hidden = Boolean(show);
  getById("composer").hidden = getById("skip").hidden = Boolean(show && !ticket);
});
