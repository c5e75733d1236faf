/** The search screen. The query (`q`), the topic (`in`) and the place are URL parameters. */

import { getJson } from "./lib/api.js";
import { getById, createElement, renderIfChanged, createListRenderer } from "./lib/dom.js";
import { getExcerpt, createTimeElement } from "./lib/format.js";
import { formatOrigin, getSenderName } from "./message/byline.js";
import { createRefresher } from "./lib/refresher.js";
import { renderPager, registerScreen } from "./screens.js";
import { findTopics, topicsChanged, getMessageTopics } from "./topics.js";
import { buildViewUrl, getCurrentView, navigateTo, buildLinkAttributes, viewChanged } from "./view.js";

const DEBOUNCE_MS = 150;

const [queryInput, topicSelect, placeSelect] = ["words", "topic", "place"].map((name) =>
  getById(`search-${name}`),
);
const isOpen = () => getCurrentView().show === "search";
let places = [];
let debounceTimer;

const renderResults = createListRenderer(getById("search-results"), "id", ({ id, snippet, q, ...message }) =>
  createElement(
    "a",
    { class: "result", ...buildLinkAttributes({ message: id }) },
    createElement(
      "p",
      { class: "facts" },
      createElement("strong", {}, getSenderName(message)),
      createElement("bdi", {}, formatOrigin(message.via, message.place)),
      createTimeElement(message.at, { includeDate: true }),
      getMessageTopics(message).map(({ name }) => createElement("bdi", {}, `@${name}`)),
    ),
    createElement(
      "p",
      { dir: "auto" },
      highlightTerms(getExcerpt({ ...message, text: snippet }, Infinity), q),
    ),
  ),
);

function highlightTerms(text, query) {
  const terms = query.split(/\s+/).sort((first, second) => second.length - first.length);
  const pattern = terms.map((term) => term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  return text
    .split(new RegExp(`(${pattern})`, "iu"))
    .map((part, index) => (index % 2 ? createElement("mark", {}, part) : part));
}

function fetchResults({ q, in: topic, place, before }) {
  return q?.trim() ? getJson("search", { q, topic, place, before }) : { messages: [] };
}

function renderScreen({ messages, hasOlder }, view) {
  const q = view.q?.trim();
  renderResults(messages.map((message) => ({ ...message, q })));
  renderPager(getById("search-pager"), hasOlder && messages.at(-1).id);
  getById("search-empty").textContent = q
    ? gettext("Nothing has all of those words.")
    : gettext("Search all that was said, in any channel.");
}

function renderFilters() {
  if (!isOpen()) return;
  const view = getCurrentView();
  renderSelect(topicSelect, gettext("All topics"), findTopics(), view.in);
  renderSelect(placeSelect, gettext("All places"), places, view.place);
}

function renderSelect(select, allLabel, entries, selectedId = "") {
  const options = [[allLabel, ""], ...entries.map(({ name, id }) => [name, id])];
  renderIfChanged(select, options, () => options.map((option) => new Option(...option)));
  select.value = selectedId;
}

const refreshPlaces = createRefresher(async () => {
  ({ places } = await getJson("places"));
  renderFilters();
});

function submitSearch(overrides) {
  clearTimeout(debounceTimer);
  if (isOpen())
    navigateTo(buildViewUrl({ ...getCurrentView(), q: queryInput.value, before: null, ...overrides }), {
      replace: true,
    });
}

function handleInput({ isComposing }) {
  clearTimeout(debounceTimer);
  if (!isComposing) debounceTimer = setTimeout(submitSearch, DEBOUNCE_MS);
}

let wasOpen = false;
viewChanged.listen(() => {
  if (isOpen() && queryInput.value !== (getCurrentView().q ?? ""))
    queryInput.value = getCurrentView().q ?? "";
  if (isOpen() && !wasOpen) {
    refreshPlaces();
    queueMicrotask(() => queryInput.focus()); // After the drawer has closed, which moves the focus too.
  }
  wasOpen = isOpen();
  renderFilters();
});
topicsChanged.listen(renderFilters);
registerScreen("search", fetchResults, renderScreen);

queryInput.addEventListener("input", handleInput);
queryInput.addEventListener("compositionend", handleInput);
topicSelect.addEventListener("change", () => submitSearch({ in: topicSelect.value }));
placeSelect.addEventListener("change", () => submitSearch({ place: placeSelect.value }));
getById("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  submitSearch();
});
addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog[open]"))
    return;
  if (event.ctrlKey && navigator.platform.startsWith("Mac")) return; // On macOS, Ctrl+K deletes to line end.
  event.preventDefault();
  if (isOpen()) queryInput.select();
  else navigateTo(buildViewUrl({ show: "search" }));
});
