/** Opt-in browser notifications of replies and approvals, shown while the page does not have the focus. */

import { onPress } from "../controls.js";
import { getById } from "../lib/dom.js";
import { getExcerpt } from "../lib/format.js";
import { getSenderName } from "../message/byline.js";
import { createRefresher } from "../lib/refresher.js";
import { onFrame } from "../lib/socket.js";
import { LocalStore } from "../lib/storage.js";
import { fetchPage } from "../stream/message-window.js";
import { showToast } from "../toast.js";
import { buildViewUrl, navigateTo } from "../view.js";

const button = getById("notify");
const settingsStore = new LocalStore("settings");
let latestSeq = Infinity; // The server resends an older message whenever its tags or deliveries change.

const areNotificationsEnabled = () =>
  Boolean(settingsStore.get("notify")) && window.Notification?.permission === "granted";

const refreshState = createRefresher(async () => {
  if (areNotificationsEnabled()) latestSeq = (await fetchPage({}, { limit: 1 })).messages[0]?.seq ?? 0;
  button.ariaPressed = String(areNotificationsEnabled());
});

function showNotification(message) {
  const title = message.approval ? gettext("Needs you") : getSenderName(message);
  const body = getExcerpt(message);
  try {
    const notification = new Notification(title, { body, tag: message.id });
    notification.onclick = () => {
      window.focus();
      navigateTo(buildViewUrl({ message: message.id }));
      notification.close();
    };
  } catch (error) {
    console.warn(error); // Mobile browsers allow notifications only from a service worker.
  }
}

onFrame("message", ({ message }) => {
  if (message.seq <= latestSeq) return;
  latestSeq = message.seq;
  const shouldNotify =
    message.role === "agent" ? message.kind !== "stopped" : message.approval?.state === "pending";
  if (shouldNotify && !document.hasFocus() && areNotificationsEnabled()) showNotification(message);
});

onPress(button, async () => {
  const shouldEnable = !areNotificationsEnabled();
  if (shouldEnable && (await window.Notification?.requestPermission()) !== "granted")
    return showToast(
      gettext("The browser does not allow notifications here. Look in its settings for this site."),
    );
  settingsStore.put("notify", shouldEnable);
  await refreshState();
});
refreshState();
