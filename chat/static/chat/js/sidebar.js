/** The list of views, and the drawer that holds it on a phone. */

import { attentionChanged, getUnreadCount } from "./attention/store.js";
import { reconcileChildren, getById, createElement, renderIfChanged, KeyedCache } from "./lib/dom.js";
import { interpolateCount, formatNumber } from "./lib/format.js";
import { throttleToFrame } from "./lib/timing.js";
import { findTopics, getTopicById, getTopicCount, topicsChanged } from "./topics.js";
import { buildViewUrl, getCurrentView, buildLinkAttributes, setAriaCurrent, viewChanged } from "./view.js";

const MIN_TOPICS_FOR_FILTER = 12;
const MAX_LISTED_TOPICS = 100;

const filterInput = getById("topic-filter");
const archivedToggle = getById("show-archived");
const links = new KeyedCache();

export function showUntaggedCount(count) {
  getById("untagged-count").textContent = formatNumber(count);
}

function renderSidebar() {
  const view = getCurrentView();
  const currentTopic = getTopicById(view.topic);
  const matchingTopics = findTopics(filterInput.value.trim());
  const includeArchived = filterInput.value.trim() || archivedToggle.ariaPressed === "true";
  const eligibleTopics = matchingTopics.filter(
    (topic) => !topic.archived || includeArchived || topic === currentTopic,
  );
  archivedToggle.hidden = !matchingTopics.some(({ archived }) => archived);
  const visibleTopics = eligibleTopics.slice(0, MAX_LISTED_TOPICS);
  if (eligibleTopics.includes(currentTopic) && !visibleTopics.includes(currentTopic))
    visibleTopics.unshift(currentTopic);

  reconcileChildren(
    getById("topic-list"),
    visibleTopics.map((topic) => renderTopicLink(topic, topic === currentTopic)),
  );
  links.evictUnused();
  filterInput.hidden = getTopicCount() < MIN_TOPICS_FOR_FILTER && !filterInput.value;
  getById("topic-hint").textContent = getHintText(
    matchingTopics.length,
    eligibleTopics.length - visibleTopics.length,
  );
  renderUnreadBadge(getById("all-unread"), {});
  renderUnreadBadge(getById("untagged-unread"), { untagged: true });
  setAriaCurrent(getById("view-all"), !view.show && !view.ticket && !view.topic && !view.untagged);
  setAriaCurrent(getById("view-untagged"), view.untagged);
  for (const link of getById("sidebar").querySelectorAll('a[href^="?show="]'))
    setAriaCurrent(link, link.search === buildViewUrl({ show: view.show }));
}

function renderTopicLink({ id, name, messageCount, archived }, isCurrent) {
  const link = links.get(id, () =>
    createElement("a", { class: "entry", ...buildLinkAttributes({ topic: id }) }),
  );
  renderIfChanged(link, [name, messageCount, archived], () => [
    createElement("span", { class: "icon", "aria-hidden": "true" }, "@"),
    createElement("span", { class: "name", title: name }, name),
    createElement("span", { class: "count" }, archived ? gettext("Archived") : formatNumber(messageCount)),
    createElement("span", { class: "badge" }),
  ]);
  renderUnreadBadge(link.lastChild, { topic: id });
  setAriaCurrent(link, isCurrent);
  return link;
}

function renderUnreadBadge(badge, view) {
  const count = getUnreadCount(view);
  const createScreenReaderLabel = () =>
    createElement("span", { class: "visually-hidden" }, " ", gettext("unread"));
  renderIfChanged(badge, count, () => count && [formatNumber(count), createScreenReaderLabel()]);
}

function getHintText(matchCount, overflowCount) {
  if (!getTopicCount()) return gettext("Write @name in a message to start a topic.");
  if (!matchCount) return gettext("No topic has that in its name.");
  if (!overflowCount) return "";
  const text = ngettext(
    "%s more topic. Type to find it.",
    "%s more topics. Type to find one.",
    overflowCount,
  );
  return interpolateCount(text, overflowCount);
}

function setDrawerOpen(isOpen) {
  if (getById("main").inert === isOpen) return;
  getById("panel").classList.toggle("drawer-open", isOpen);
  getById("main").inert = isOpen;
  getById("open-sidebar").ariaExpanded = String(isOpen);
  getById(isOpen ? "view-all" : "open-sidebar").focus();
}

topicsChanged.listen(throttleToFrame(renderSidebar));
attentionChanged.listen(renderSidebar);
archivedToggle.addEventListener("click", () => {
  archivedToggle.ariaPressed = String(archivedToggle.ariaPressed === "false");
  renderSidebar();
});
filterInput.addEventListener("input", renderSidebar);
viewChanged.listen(() => {
  renderSidebar();
  setDrawerOpen(false);
});
getById("open-sidebar").addEventListener("click", () => setDrawerOpen(true));
getById("scrim").addEventListener("click", () => setDrawerOpen(false));
getById("sidebar").addEventListener("keydown", (event) => event.key === "Escape" && setDrawerOpen(false));
// A wider window has no drawer, and hides the scrim that would close it.
addEventListener("resize", () => getById("scrim").offsetWidth || setDrawerOpen(false));
