/** The WebSocket to the change feed. It reconnects automatically, and resumes from `changeCursor`. */

import { getJson } from "./api.js";
import { getById } from "./dom.js";
import { pageConfig } from "../page.js";
import { createSignal } from "./signal.js";
import { RetryTimer } from "./timing.js";

const PING_INTERVAL_MS = 15_000;
const RESPONSE_TIMEOUT_MS = 8000;
const OFFLINE_BANNER_DELAY_MS = 5000;

const signals = {};
const retry = new RetryTimer(openSocket);
let socket, changeCursor, isConnected, watchdogTimer, offlineTimer;

/** Listen for one type of frame, or for `connected`, which comes before each connection's first frame. */
export function onFrame(type, listener) {
  (signals[type] ??= createSignal()).listen(listener);
}

/** Subscribe to the changes that follow `afterChange`. */
export function connectSocket(afterChange) {
  changeCursor = afterChange;
  retry.reset();
  openSocket();
}

export function disconnectSocket() {
  clearTimeout(watchdogTimer);
  if (socket) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
  }
  socket = null;
  isConnected = false;
  offlineTimer ??= setTimeout(() => (getById("offline").hidden = false), OFFLINE_BANNER_DELAY_MS);
}

function openSocket() {
  disconnectSocket();
  const url = new URL(pageConfig.socketUrl, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  url.search = new URLSearchParams({ after: changeCursor, html: 1 });
  socket = new WebSocket(url);
  socket.onopen = sendPing;
  socket.onmessage = (event) => handleFrame(JSON.parse(event.data));
  socket.onclose = handleConnectionLoss;
  resetWatchdog(handleConnectionLoss, RESPONSE_TIMEOUT_MS);
}

function handleFrame(frame) {
  resetWatchdog(sendPing, PING_INTERVAL_MS);
  if (!isConnected) {
    isConnected = true;
    retry.reset();
    clearTimeout(offlineTimer);
    offlineTimer = null;
    getById("offline").hidden = true;
    signals.connected?.emit();
  }
  if (frame.type === "synced") changeCursor = frame.change;
  signals[frame.type]?.emit(frame);
}

/** A connection that a network loss or system sleep broke fires no `close` event. */
function sendPing() {
  socket.send(JSON.stringify({ type: "ping" }));
  resetWatchdog(handleConnectionLoss, RESPONSE_TIMEOUT_MS);
}

function resetWatchdog(onTimeout, timeoutMs) {
  clearTimeout(watchdogTimer);
  watchdogTimer = setTimeout(onTimeout, timeoutMs);
}

function handleConnectionLoss() {
  disconnectSocket();
  retry.schedule();
  // A browser hides why a WebSocket was rejected. If the session expired, this request redirects to login.
  getJson("health").catch(() => {});
}

function checkConnection() {
  if (isConnected && socket.readyState === WebSocket.OPEN && !document.hidden) sendPing();
}

addEventListener("online", checkConnection);
addEventListener("offline", checkConnection);
document.addEventListener("visibilitychange", checkConnection);
