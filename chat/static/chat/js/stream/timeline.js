/** Renders the current view: stored messages, then unsent messages, then streaming replies. */

import { outboxChanged, getUnsentMessages } from "../composer/outbox.js";
import { reconcileChildren, getById, createElement, renderIfChanged, KeyedCache } from "../lib/dom.js";
import { MessageRow } from "../message/row.js";
import { locale } from "../page.js";
import { createSignal } from "../lib/signal.js";
import { throttleToFrame, RetryTimer } from "../lib/timing.js";
import { topicsChanged } from "../topics.js";
import { buildViewUrl, getCurrentView, getViewFilter, navigateTo, isPlainClick } from "../view.js";
import { ticketsChanged } from "../tickets/tickets.js";
import { draftContentChanged, draftsChanged, getDraftMessages } from "./drafts.js";
import { messageWindow } from "./message-window.js";
import { ScrollController } from "./scroll-controller.js";
import { buildRelationLookup } from "./relations.js";

const timeline = getById("timeline");
const scrollController = new ScrollController(getById("scroller"), timeline, handleViewportChange);
const rows = new KeyedCache();
const dayFormat = new Intl.DateTimeFormat(locale, { dateStyle: "full" });
const retry = new RetryTimer(() => {
  isBackingOff = false;
  handleViewportChange();
});
let draftRows = [];
let isBackingOff = false;
let loadError = "";
let isEndRendered = true;

export const viewportChanged = createSignal();

/** Return the ids of the stored messages in the viewport, oldest first. */
export function getVisibleMessageIds() {
  if (!messageWindow.view || timeline.ariaBusy === "true") return [];
  return scrollController.visibleElements
    .map(({ dataset }) => dataset.id)
    .filter((id) => messageWindow.findMessage(id));
}

/** Refetch the current view around the visible messages. The return value is that of `showView`. */
export async function reloadView() {
  const view = { ...getCurrentView(), message: null };
  const visibleIds = scrollController.isFollowing && !messageWindow.hasNewer ? [] : getVisibleMessageIds();
  // The first visible message may have been deleted, so fall back to the last.
  for (const message of [visibleIds[0], visibleIds.at(-1)].filter(Boolean)) {
    try {
      const page = await messageWindow.open({ ...view, message });
      if (page) renderTimeline();
      return page;
    } catch (error) {
      if (!error.isPermanent) throw error;
    }
  }
  return showView(view);
}

/** Return the first page of `view`, or `null` if a request for another view has superseded it. */
export async function showView(view) {
  timeline.ariaBusy = "true";
  try {
    const page = await messageWindow.open(view);
    if (!page) return null;
    loadError = "";
    timeline.ariaBusy = "false";
    scrollController.scrollToEnd();
    isEndRendered = true;
    renderTimeline();
    if (view.message) revealMessage(view.message);
    return page;
  } catch (error) {
    loadError = error.message;
    timeline.ariaBusy = "false";
    messageWindow.close();
    throw error;
  }
}

export function closeView() {
  messageWindow.close();
  timeline.ariaBusy = "false";
}

export function showLatest() {
  const view = getCurrentView();
  if (messageWindow.hasNewer || view.show) navigateTo(buildViewUrl(getViewFilter(view)), { replace: true });
  else scrollController.scrollToEnd();
}

/** Scroll to the message `id` and highlight it. Return whether it is in the DOM. */
function revealMessage(id) {
  const element = timeline.querySelector(`[data-id="${CSS.escape(id)}"]`);
  if (!element) return false;
  scrollController.scrollToMessage(element);
  element.focus({ preventScroll: true });
  element.classList.add("revealed");
  element.addEventListener("blur", () => element.classList.remove("revealed"), { once: true });
  return true;
}

function renderTimeline() {
  // Follow the bottom only if the previous render included the newest message.
  scrollController.preservePosition(renderRows, { mayFollow: isEndRendered });
  isEndRendered = !messageWindow.hasNewer;
  handleViewportChange();
}

function renderRows(anchorElement) {
  messageWindow.trimAround(anchorElement?.dataset.id);
  const unsentMessages = getUnsentMessages().filter(({ id }) => !messageWindow.findMessage(id));
  const drafts = messageWindow.view ? getDraftMessages(messageWindow.view) : [];
  const messages = messageWindow.hasNewer
    ? messageWindow.messages
    : [...messageWindow.messages, ...unsentMessages, ...drafts];
  const getRelations = buildRelationLookup(messages);
  const elements = [];
  let lastDay;
  draftRows = [];
  for (const message of messages) {
    const day = message.at ? new Date(message.at).toDateString() : lastDay;
    if (day !== lastDay) elements.push(getDayHeading(message));
    lastDay = day;
    const row = rows.get(message.id, () => new MessageRow(message));
    row.update(message, getRelations);
    elements.push(row.element);
    if (message.draft) draftRows.push(row);
  }
  rows.evictUnused();
  reconcileChildren(timeline, elements);
  renderEmptyState(messages.length === 0 && !messageWindow.hasOlder && !messageWindow.hasNewer);
}

function getDayHeading({ id, at }) {
  return rows.get(`day of ${id}`, () =>
    createElement("h2", { class: "day" }, dayFormat.format(new Date(at))),
  );
}

function renderEmptyState(isEmpty) {
  const [title, help] = getEmptyStateText();
  getById("empty").hidden = !isEmpty || !(messageWindow.view || loadError);
  renderIfChanged(getById("empty"), [title, help], () => [
    createElement("h2", {}, title),
    createElement("p", {}, help),
  ]);
}

function getEmptyStateText() {
  if (loadError) return [gettext("The messages could not be loaded"), loadError];
  if (messageWindow.view?.topic) {
    return [gettext("Nothing in this topic yet"), gettext("What you send from here is tagged with it.")];
  }
  if (messageWindow.view?.untagged) {
    return [gettext("Nothing untagged"), gettext("Messages that have no topic gather here.")];
  }
  return [
    gettext("No messages yet"),
    gettext("Write to your agent below. What is said on Discord and WeChat appears here too."),
  ];
}

function handleViewportChange() {
  viewportChanged.emit();
  getById("to-latest").hidden = !messageWindow.hasNewer && !scrollController.isAwayFromEnd;
  if (messageWindow.isLoading || isBackingOff || timeline.ariaBusy === "true") return;
  if (messageWindow.hasOlder && scrollController.isNearTop) renderAfterLoad(messageWindow.loadOlder());
  else if (messageWindow.hasNewer && scrollController.isNearBottom)
    renderAfterLoad(messageWindow.loadNewer());
}

async function renderAfterLoad(request) {
  try {
    await request;
    renderTimeline(); // Not deferred, or the viewport would still be at the edge and load another page.
    retry.reset();
  } catch {
    isBackingOff = true;
    retry.schedule();
  }
}

const scheduleRender = throttleToFrame(renderTimeline);
for (const signal of [messageWindow.changed, draftsChanged, outboxChanged, topicsChanged, ticketsChanged])
  signal.listen(scheduleRender);

const renderDrafts = () => draftRows.forEach((row) => row.renderBody());
draftContentChanged.listen(
  throttleToFrame(
    () => draftRows.length && scrollController.preservePosition(renderDrafts, { mayFollow: isEndRendered }),
  ),
);

getById("to-latest").addEventListener("click", showLatest);
timeline.addEventListener("click", (event) => {
  const id = event.target.closest("a[data-message]")?.dataset.message;
  if (id && isPlainClick(event) && revealMessage(id)) event.preventDefault();
});
