/** Unread counts, and the messages that need the owner. A message is read once it has been visible. */

import { getJson, postJson } from "../lib/api.js";
import { onPress } from "../controls.js";
import { getById } from "../lib/dom.js";
import { createRefresher } from "../lib/refresher.js";
import { createSignal } from "../lib/signal.js";
import { onFrame } from "../lib/socket.js";
import { fetchPage, messageWindow } from "../stream/message-window.js";
import { getVisibleMessageIds, viewportChanged } from "../stream/timeline.js";
import { throttleToFrame } from "../lib/timing.js";
import { getCurrentView, getViewFilter, viewChanged } from "../view.js";

export const attention = { unread: { all: 0, untagged: 0, topics: {} }, needsYou: null };
export const attentionChanged = createSignal();

let isStale = true;
let lastReportedRange = "";

export function getUnreadCount({ topic, untagged }) {
  const { unread } = attention;
  return topic ? (unread.topics[topic] ?? 0) : untagged ? unread.untagged : unread.all;
}

/** `attention/read` also returns the counts, so a reply that is visible on arrival never counts as unread. */
async function syncAttention() {
  const visibleIds = document.hidden ? [] : getVisibleMessageIds();
  const range = visibleIds.length
    ? { ...getViewFilter(messageWindow.view), from: visibleIds[0], id: visibleIds.at(-1) }
    : null;
  const isNewRange = range && JSON.stringify(range) !== lastReportedRange;
  if (!isStale && !isNewRange) return;
  isStale = false;
  try {
    Object.assign(attention, await (isNewRange ? postJson("attention/read", range) : getJson("attention")));
  } catch (error) {
    isStale = true;
    throw error;
  }
  if (isNewRange) lastReportedRange = JSON.stringify(range);
  attentionChanged.emit();
}

const refreshAttention = createRefresher(syncAttention, { cooldownMs: 200 });
const scheduleRefresh = throttleToFrame(refreshAttention);
const refreshIfUnread = () => attention.unread.all && refreshAttention();

for (const frameType of ["connected", "message", "attention"]) {
  onFrame(frameType, () => {
    isStale = true;
    scheduleRefresh();
  });
}
viewportChanged.listen(refreshIfUnread);
document.addEventListener("visibilitychange", refreshIfUnread);

function renderMarkReadButton() {
  const view = getCurrentView();
  getById("mark-read").hidden = Boolean(view.show || view.ticket || !getUnreadCount(view));
}

attentionChanged.listen(renderMarkReadButton);
viewChanged.listen(renderMarkReadButton);
onPress(getById("mark-read"), async () => {
  const view = getCurrentView();
  const [newestMessage] = (await fetchPage(view, { limit: 1 })).messages;
  if (newestMessage) await postJson("attention/read", { ...getViewFilter(view), id: newestMessage.id });
  getById("scroller").focus();
});
