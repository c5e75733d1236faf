/** Messages that the server has not yet accepted. They are sent in order, and ids make retries idempotent. */

import { ApiError, postJson, postWithFiles } from "../lib/api.js";
import { pageConfig } from "../page.js";
import { createSignal } from "../lib/signal.js";
import { generateId, LocalStore } from "../lib/storage.js";
import { coalesceCalls, RetryTimer } from "../lib/timing.js";
import { addMissingTopics } from "../topics.js";
import { deleteFile, loadFile } from "./file-store.js";
import { normalizeReferences, parseReferences } from "./tag-references.js";

const HTTP_GONE = 410;

const outboxStore = new LocalStore("outbox", { holdsUserInput: true });
const compareOrder = (first, second) => first.order - second.order;
let entries = outboxStore
  .getEntries()
  .map(([, entry]) => entry)
  .sort(compareOrder);
let isDelayed = false;

export const outboxChanged = createSignal();
export const messageStored = createSignal();

export function enqueueMessage(content) {
  addEntry(generateId(), content);
  flushOutbox();
}

/** Store `content` as a rejected message, which the user can edit or discard. */
export const addRejectedEntry = (id, content, refusal) => addEntry(id, { ...content, refusal });

function addEntry(id, content) {
  const order = Math.max(Date.now(), (entries.at(-1)?.order ?? 0) + 1);
  const entry = { id, ...content, order, at: new Date().toISOString() };
  outboxStore.put(id, entry);
  insertEntry(entry);
}

function insertEntry(entry) {
  entries = [...entries.filter(({ id }) => id !== entry.id), entry].sort(compareOrder);
  outboxChanged.emit();
}

/** Return each entry as a message object. */
export function getUnsentMessages() {
  return entries.map((entry) => {
    const { id, text, at, files, quoted } = entry;
    return {
      id,
      text,
      at,
      files,
      quote: quoted?.excerpt,
      role: "user",
      via: "panel",
      sender: pageConfig.userName,
      tags: [],
      unsent: { ...entry, tags: normalizeReferences(parseReferences(entry.tags)), isDelayed },
    };
  });
}

export const findOutboxEntry = (id) => entries.find((entry) => entry.id === id);

export function discardOutboxEntry(id) {
  removeOutboxEntry(id)?.files?.forEach(deleteFile);
}

/** Remove the entry `id` and return it. Its files stay in the file store. */
export function removeOutboxEntry(id) {
  const entry = findOutboxEntry(id);
  if (!entry) return null;
  entries = entries.filter((other) => other !== entry);
  outboxStore.remove(id);
  outboxChanged.emit();
  return entry;
}

export const flushOutbox = coalesceCalls(async () => {
  let entry;
  while ((entry = entries.find(({ refusal }) => !refusal))) {
    isDelayed = !(await trySendEntry(entry));
    outboxChanged.emit();
    if (isDelayed) return retry.schedule();
  }
  isDelayed = false;
  retry.reset();
});

const retry = new RetryTimer(flushOutbox);

/** Return true if the server accepted or rejected `entry`, and false after a transient error. */
async function trySendEntry(entry) {
  try {
    const { message, topics } = await postEntry(entry);
    discardOutboxEntry(entry.id);
    addMissingTopics(topics);
    messageStored.emit(message);
  } catch (error) {
    if (!error.isPermanent) return false;
    entry.refusal = error.message;
    if (entries.includes(entry)) outboxStore.put(entry.id, entry);
  }
  return true;
}

async function postEntry({ id, text, tags, ticket, quoted, files = [] }) {
  const values = { text, tags, ticket, replyTo: quoted?.id, clientId: id };
  if (!files.length) return postJson("chat", values);
  const loadedFiles = await Promise.all(files.map(({ key }) => loadFile(key)));
  const missingFile = files.find((_, index) => !loadedFiles[index]);
  if (!missingFile) return postWithFiles("chat", values, loadedFiles);
  throw new ApiError(
    interpolate(gettext("The browser no longer has %s. Attach it again."), [missingFile.name]),
    HTTP_GONE,
  );
}

// Only the tab that wrote a pending entry sends it, because its files may not be in IndexedDB yet.
outboxStore.onChangedByAnotherTab((id) => {
  const entry = outboxStore.get(id);
  if (!entry) removeOutboxEntry(id);
  else if (entry.refusal) insertEntry(entry);
});
