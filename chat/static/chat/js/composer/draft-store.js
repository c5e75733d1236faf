/** The stored draft of each view, which all tabs share. A draft is `{text, tags, files, quoted}`. */

import { LocalStore } from "../lib/storage.js";
import { resolveTopic, getTopicById } from "../topics.js";
import { buildViewUrl, getViewFilter } from "../view.js";
import { addRejectedEntry } from "./outbox.js";
import { isSameTag, parseReferences } from "./tag-references.js";

export const EMPTY_DRAFT = { text: "", tags: [], files: [], quoted: null };

const draftStore = new LocalStore("drafts", { holdsUserInput: true });

export const getDraftKey = (view) => buildViewUrl(getViewFilter(view));

const getTopicId = (key) => new URLSearchParams(key).get("topic");

export const isEqual = (first, second) => JSON.stringify(first) === JSON.stringify(second);

export const hasContent = ({ text, files }) => Boolean(text.trim() || files.length);

export function parseDraft(storedDraft) {
  const { text, tags, files, quoted } = { ...EMPTY_DRAFT, ...storedDraft };
  return { text, tags: parseReferences(tags), files, quoted };
}

export const readDraft = (key) => parseDraft(draftStore.get(key));

/** `topicName` labels the draft if its topic is deleted. */
export function writeDraft(key, draft) {
  if (isEqual(draft, EMPTY_DRAFT)) draftStore.remove(key);
  else draftStore.put(key, { ...draft, topicName: getTopicById(getTopicId(key))?.name });
}

export const onDraftChangedByAnotherTab = (listener) => draftStore.onChangedByAnotherTab(listener);

/** A three-way merge of two edits of `base`. Where both changed a field, the result has both values. */
export function mergeDrafts(base, first, second) {
  const mergeField = (field, combine) => {
    if (isEqual(first[field], base[field])) return second[field];
    return isEqual(second[field], base[field]) ? first[field] : combine(first[field], second[field]);
  };
  return {
    text: mergeField("text", combineTexts),
    tags: mergeField("tags", (first, second) => combineLists(first, second, isSameTag)),
    files: mergeField("files", (first, second) => combineLists(first, second, isEqual)),
    quoted: mergeField("quoted", (first, second) => second ?? first),
  };
}

function combineTexts(first, second) {
  if (first.startsWith(second)) return first;
  return second.startsWith(first) ? second : `${first}\n${second}`;
}

function combineLists(first, second, isSame) {
  return [...first, ...second.filter((item) => !first.some((other) => isSame(item, other)))];
}

/** Add `draft` to the draft at `key`. Return false, having changed nothing, if their destinations differ. */
export function appendDraft(key, draft) {
  const existingDraft = readDraft(key);
  if (hasContent(existingDraft) && !hasSameDestination(existingDraft, draft)) return false;
  writeDraft(key, hasContent(existingDraft) ? mergeDrafts(EMPTY_DRAFT, existingDraft, draft) : draft);
  return true;
}

function hasSameDestination(first, second) {
  return (
    first.quoted?.id === second.quoted?.id &&
    first.tags.length === second.tags.length &&
    first.tags.every((tag, index) => isSameTag(tag, second.tags[index]))
  );
}

/**
 * Move the draft of a merged topic to its successor. The draft of a deleted topic moves to All messages with
 * the deleted tag, which the server rejects. A draft that `appendDraft` rejects becomes an unsent message.
 */
export function relocateOrphanedDrafts() {
  for (const [key, storedDraft] of draftStore.getEntries()) {
    const id = getTopicId(key);
    if (!id || getTopicById(id)) continue;
    const [draft, successor] = [parseDraft(storedDraft), resolveTopic(id)];
    const taggedDraft = { ...draft, tags: [{ id, name: storedDraft.topicName ?? id }, ...draft.tags] };
    draftStore.remove(key);
    if (
      !hasContent(draft) ||
      appendDraft(getDraftKey({ topic: successor?.id }), successor ? draft : taggedDraft)
    )
      continue;
    // The id is the same in every tab, so that two tabs that run this concurrently create one entry.
    addRejectedEntry(
      `draft-${id}`,
      taggedDraft,
      gettext("This was the draft of a topic that was merged or deleted."),
    );
  }
}
