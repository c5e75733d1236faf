/** Loads the stream, then dispatches each WebSocket frame to the module that renders it. */

import { getJson } from "./lib/api.js";
import "./attention/needs-you.js";
import "./attention/notifications.js";
import "./autotag.js";
import "./channels/list.js";
import { refreshChannels } from "./channels/store.js";
import "./channels/wechat.js";
import { messageSent, updateNoAgentNotice } from "./composer/composer.js";
import "./composer/models.js";
import { discardOutboxEntry, messageStored, flushOutbox } from "./composer/outbox.js";
import "./header.js";
import "./press-guard.js";
import "./search.js";
import { showUntaggedCount } from "./sidebar.js";
import { connectSocket, disconnectSocket, onFrame } from "./lib/socket.js";
import { announceMessage } from "./stream/announcer.js";
import * as drafts from "./stream/drafts.js";
import { fetchPage, messageWindow } from "./stream/message-window.js";
import { closeView, reloadView, showLatest, showView } from "./stream/timeline.js";
import { RetryTimer } from "./lib/timing.js";
import { showToast } from "./toast.js";
import "./topic-editor.js";
import { replaceTopics, resolveTopic, getMessageTopics, updateTopic } from "./topics.js";
import { buildViewUrl, isInView, getCurrentView, getViewFilter, navigateTo, viewChanged } from "./view.js";
import "./tickets/all-tickets.js";
import "./tickets/changes.js";
import "./tickets/sidebar-group.js";
import "./tickets/orchestrator.js";
import "./tickets/ticket.js";

const retry = new RetryTimer(() => openView(messageWindow.view ? reloadView : showView));
let isSubscribed = false;

async function openView(loadView = showView) {
  try {
    const view = getCurrentView();
    if (view.show) closeView();
    const page = view.show ? !isSubscribed && (await fetchPage({}, { limit: 1 })) : await loadView(view);
    if (!page) return; // No page is needed, or a request for another view superseded this one.
    retry.reset();
    if (!isSubscribed) subscribeToFeed(page);
  } catch (error) {
    if (!error.isPermanent || !location.search) return retry.schedule();
    await redirectFromMissingView(error.message).catch(() => retry.schedule());
  }
}

/** Open the closest view that exists, so that the draft keeps its destination where possible. */
async function redirectFromMissingView(reason) {
  const [view, queryString] = [getCurrentView(), location.search];
  const topics = view.topic && (await getJson("topics")).topics;
  if (queryString !== location.search) return;
  if (topics) replaceTopics(topics);
  const successorId = resolveTopic(view.topic)?.id;
  const isMerged = successorId && successorId !== view.topic;
  if (!isMerged) showToast(reason);
  const fallbackView = isMerged || view.message ? { ...getViewFilter(view), topic: successorId } : {};
  navigateTo(buildViewUrl(fallbackView), { replace: true });
}

/** The server replays every change after `page.change`, so none is lost between the fetch and the socket. */
function subscribeToFeed(page) {
  isSubscribed = true;
  replaceTopics(page.topics);
  showTotals(page);
  connectSocket(page.change);
}

function resetStream() {
  isSubscribed = false;
  disconnectSocket();
  openView(reloadView);
}

function showTotals({ untaggedCount, hasAgent }) {
  showUntaggedCount(untaggedCount);
  updateNoAgentNotice(hasAgent);
}

function handleMessage(message) {
  messageWindow.applyMessage(message);
  drafts.syncWithMessage(message);
  discardOutboxEntry(message.id);
}

onFrame("message", ({ message }) => {
  announceMessage(message);
  handleMessage(message);
});
onFrame("delta", drafts.applyTextDelta);
onFrame("preview", drafts.applyHtmlPreview);
onFrame("topic", ({ topic }) => updateTopic(topic));
onFrame("synced", (totals) => {
  showTotals(totals);
  drafts.removeStale();
});
onFrame("reset", resetStream);
onFrame("connections", refreshChannels);
onFrame("connected", () => {
  drafts.markAllStale();
  refreshChannels();
  flushOutbox();
});

messageStored.listen((message) => {
  handleMessage(message);
  const [topic] = getMessageTopics(message);
  if (topic && !isInView(getCurrentView(), message))
    showToast(interpolate(gettext("Sent to the topic %s."), [topic.name]));
});
messageSent.listen(showLatest);
viewChanged.listen(openView);

viewChanged.emit();
flushOutbox();
