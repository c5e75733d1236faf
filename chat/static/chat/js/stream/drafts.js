/** The replies that are still streaming, in all views. */

import { getExcerpt } from "../lib/format.js";
import { createSignal } from "../lib/signal.js";
import { isInView, getTurns } from "../view.js";
import { findTicketByNumber } from "../tickets/tickets.js";
import { fetchMessage, messageWindow } from "./message-window.js";

const MAX_STORED_REPLY_IDS = 200;

const drafts = new Map();
const runningMessages = new Map();
const storedReplyIds = new Set();

export const draftsChanged = createSignal();
export const draftContentChanged = createSignal();

/** Return the drafts of `view` as message objects. */
export function getDraftMessages(view) {
  return [...drafts.values()]
    .filter(({ id, promptMessage }) => promptMessage && !messageWindow.findMessage(id))
    .map(convertToMessage)
    .filter((message) => isInView(view, message));
}

function convertToMessage(draft) {
  const { id, promptMessage, turn } = draft;
  return {
    id,
    role: "agent",
    sender: turn?.agent,
    replyTo: promptMessage.id,
    excerpt: getExcerpt(promptMessage),
    tags: promptMessage.tags,
    ticket: turn?.ticket && { number: turn.ticket, title: findTicketByNumber(turn.ticket)?.title },
    draft,
  };
}

export function applyTextDelta(frame) {
  updateDraft(frame, (draft) => {
    if (frame.reset) draft.source = { text: "", codePointCount: 0 };
    const newCodePoints = [...frame.text].slice(Math.max(draft.source.codePointCount - frame.offset, 0));
    draft.source.text += newCodePoints.join("");
    draft.source.codePointCount += newCodePoints.length;
  });
}

export function applyHtmlPreview(frame) {
  updateDraft(frame, (draft) => {
    if (frame.reset) draft.settled = [];
    if (frame.settled) draft.settled.push(frame.settled);
    draft.tail = frame.tail;
  });
}

function updateDraft({ id, replyTo }, applyChange) {
  if (storedReplyIds.has(id)) return;
  const draft = drafts.get(id) ?? createDraft(id, replyTo);
  draft.isConfirmed = true;
  applyChange(draft);
  draftContentChanged.emit();
}

function createDraft(id, replyTo) {
  const promptMessage = runningMessages.get(replyTo) ?? messageWindow.findMessage(replyTo);
  const draft = { id, replyTo, source: { text: "", codePointCount: 0 }, settled: [], tail: "" };
  drafts.set(id, draft);
  if (promptMessage) linkToPrompt(draft, promptMessage);
  // If this fetch fails, the reply still appears once it is stored.
  else fetchMessage(replyTo).then((message) => message && syncWithMessage(message), console.warn);
  return draft;
}

/** A message that was split has several turns running, and each names the reply that it is writing. */
function linkToPrompt(draft, promptMessage) {
  const turns = getTurns(promptMessage);
  const turn = turns.find(({ replyId }) => replyId === draft.id);
  // The first delta can arrive before the frame that moves the turn out of `waiting`.
  const mayStart = !draft.turn && turns.some(({ state }) => state === "waiting");
  Object.assign(draft, { promptMessage, turn: turn ?? draft.turn, isOrphaned: !turn && !mayStart });
  draftsChanged.emit();
}

/** Update the drafts from a stored `message`, which may be a draft's prompt or its final text. */
export function syncWithMessage(message) {
  if (message.turn?.state === "running") runningMessages.set(message.id, message);
  else runningMessages.delete(message.id);

  for (const draft of drafts.values()) {
    if (draft.replyTo === message.id && !(draft.promptMessage?.revision > message.revision))
      linkToPrompt(draft, message);
  }
  if (message.role === "agent") {
    storedReplyIds.add(message.id);
    if (storedReplyIds.size > MAX_STORED_REPLY_IDS)
      storedReplyIds.delete(storedReplyIds.values().next().value);
    removeWhere(({ id }) => id === message.id);
  }
}

/** A new connection resends every live draft before `synced`. Any other draft was lost in a server exit. */
export function markAllStale() {
  drafts.forEach((draft) => (draft.isConfirmed = false));
}

export function removeStale() {
  removeWhere(({ isConfirmed, isOrphaned }) => !isConfirmed || isOrphaned);
}

function removeWhere(predicate) {
  for (const [key, draft] of drafts) {
    if (!predicate(draft)) continue;
    drafts.delete(key);
    draftsChanged.emit();
  }
}
