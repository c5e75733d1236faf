/** The composer, in which the user writes a message. */

import { createRemoveButton } from "../controls.js";
import { isInputMethodEvent, getById, createElement, renderIfChanged, createIcon } from "../lib/dom.js";
import { getExcerpt } from "../lib/format.js";
import { getSenderName } from "../message/byline.js";
import { createSignal } from "../lib/signal.js";
import { Suggestions } from "../suggestions.js";
import { throttleToFrame } from "../lib/timing.js";
import { showToast } from "../toast.js";
import { resolveTopic, topicsChanged, topicsReplaced } from "../topics.js";
import { buildViewUrl, getCurrentView, navigateTo, viewChanged } from "../view.js";
import {
  appendDraft,
  EMPTY_DRAFT,
  getDraftKey,
  hasContent,
  isEqual,
  mergeDrafts,
  onDraftChangedByAnotherTab,
  parseDraft,
  readDraft,
  relocateOrphanedDrafts,
  writeDraft,
} from "./draft-store.js";
import { ComposerFiles } from "./files.js";
import { findOutboxEntry, enqueueMessage, removeOutboxEntry } from "./outbox.js";
import { refreshReference } from "./tag-references.js";
import { findNameAtCaret } from "./tag-syntax.js";
import { ComposerTags } from "./tags.js";

const CJK_PATTERN = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

const field = getById("text");
const tags = new ComposerTags(field, getById("composer-tags"), saveDraft);
const files = new ComposerFiles(field, saveDraft);
const suggestions = new Suggestions(field, getById("text-suggestions"), completeTagName);
let draftKey;
let baseDraft = EMPTY_DRAFT; // The stored draft when this tab last read or wrote it.
let quotedMessage = null;

export const messageSent = createSignal();

export function updateNoAgentNotice(hasAgent) {
  getById("no-agent").hidden = hasAgent;
}

/** Move the unsent message `id` back to the composer, in a view that leaves its destination unchanged. */
export function editUnsentMessage(id) {
  const entry = findOutboxEntry(id);
  if (!entry) return;
  const draft = parseDraft(entry);
  const view = chooseViewForEditing(entry.ticket, draft);
  if (view.topic && !draft.quoted) draft.tags.shift(); // The view supplies the first tag.
  const key = getDraftKey(view);
  if (key !== draftKey) navigateTo(key);
  if (appendDraft(key, draft)) removeOutboxEntry(id);
  else
    showToast(
      gettext("The message box holds a draft with other tags or another quote. Send or clear it first."),
    );
  saveDraft();
  field.focus();
}

function chooseViewForEditing(ticket, draft) {
  const view = getCurrentView();
  if (ticket || !(view.ticket || view.topic)) return ticket ? { ticket } : view;
  if (draft.quoted) return view.ticket ? {} : view;
  const topicId = draft.tags.length ? refreshReference(draft.tags[0]).id : null;
  return { topic: resolveTopic(topicId)?.id };
}

/** Make the draft a reply to `message`. */
export function quoteMessage(message) {
  const { id, ticket, tags: topicIds } = message;
  if (getCurrentView().show) navigateTo(buildViewUrl({ ticket: ticket?.number, message: id }));
  setQuotedMessage({
    id,
    excerpt: getExcerpt(message),
    sender: getSenderName(message),
    topicIds,
    ticket: ticket?.number,
  });
  field.focus();
}

function setQuotedMessage(message) {
  showDraft({ ...getCurrentDraft(), quoted: message });
  saveDraft();
}

function renderQuote({ sender, excerpt, ticket }) {
  const removeQuote = () => {
    setQuotedMessage(null);
    field.focus();
  };
  return [
    createIcon("reply"),
    createElement("strong", {}, sender),
    createElement("bdi", {}, excerpt),
    ticket && createElement("span", { class: "label" }, interpolate(gettext("To ticket #%s"), [ticket])),
    createRemoveButton(gettext("Remove the quote"), removeQuote),
  ];
}

const getCurrentDraft = () => ({
  text: field.value,
  tags: tags.selectedTags,
  files: files.attachments,
  quoted: quotedMessage,
});

/** Does not save `draft`. */
function showDraft(draft) {
  if (field.value !== draft.text) field.value = draft.text;
  quotedMessage = draft.quoted;
  renderIfChanged(
    getById("composer-quote"),
    quotedMessage,
    () => quotedMessage && renderQuote(quotedMessage),
  );
  files.setAttachments(draft.files);
  tags.showDraft(draft);
  suggestions.close();
}

/** Each view has a draft of its own. */
function loadViewDraft() {
  const view = getCurrentView();
  const key = getDraftKey(view);
  field.placeholder = view.ticket
    ? interpolate(gettext("Write to ticket #%s"), [view.ticket])
    : gettext("Write to your agent");
  if (key === draftKey) return;
  const earlyText = draftKey ? "" : sendEarlyInput();
  draftKey = key;
  baseDraft = readDraft(key);
  showDraft(mergeDrafts(EMPTY_DRAFT, baseDraft, { ...EMPTY_DRAFT, text: earlyText }));
  saveDraft();
}

/** Send what was submitted before this module loaded, and return the text that was typed after it. */
function sendEarlyInput() {
  const { submittedTexts = [], controller } = window.earlyInput ?? {};
  controller?.abort();
  getById("send").ariaDisabled = null;
  let sentLength = 0;
  for (const text of submittedTexts) {
    if (!field.value.startsWith(text) || text.length <= sentLength) continue; // The text was edited later.
    sendDraft({ ...EMPTY_DRAFT, text: text.slice(sentLength) });
    sentLength = text.length;
  }
  return field.value.slice(sentLength);
}

/** Return whether `draft` had anything to send. */
function sendDraft(draft) {
  if (hasContent(draft)) enqueueMessage({ ...draft, tags: tags.references, ticket: getCurrentView().ticket });
  return hasContent(draft);
}

function submitDraft() {
  if (!sendDraft(getCurrentDraft())) return;
  showDraft(EMPTY_DRAFT);
  saveDraft();
  messageSent.emit();
}

/** A `name` at the start of the message becomes a chip. Elsewhere it is completed in the text. */
function completeTagName(name) {
  const [partialName, caret] = [findNameAtCaret(field), field.selectionStart];
  const start = partialName === undefined ? caret : caret - partialName.length - 1;
  const end = field.value[caret] === " " ? caret + 1 : caret;
  // The server removes a CJK tag from mid-sentence, so such a name is inserted as a plain word.
  const isInlineTag = start > 0 && !CJK_PATTERN.test(name);
  field.setRangeText(start ? `${isInlineTag ? "@" : ""}${name} ` : "", start, end, "end");
  if (!isInlineTag) tags.setSelectedTags([...tags.selectedTags, { name }]);
  handleInput();
}

function handleInput() {
  const partialName = findNameAtCaret(field);
  const excludedNames = tags.references.map(({ name }) => name);
  if (partialName === undefined) suggestions.close();
  else suggestions.showMatches(partialName, { excludedNames, preselect: !partialName.endsWith(" ") });
  tags.handleTextChanged({ isInsideName: partialName !== undefined });
  saveDraft();
}

/** Merge the draft with other tabs' changes and save it. Resize `field` if CSS `field-sizing` is missing. */
function saveDraft() {
  const [storedDraft, currentDraft] = [readDraft(draftKey), getCurrentDraft()];
  const mergedDraft = mergeDrafts(baseDraft, storedDraft, currentDraft);
  if (!isEqual(mergedDraft, currentDraft)) {
    if (tags.isComposing) return; // Setting the text would end the IME composition. Its end saves again.
    showDraft(mergedDraft);
  }
  if (!isEqual(mergedDraft, storedDraft)) writeDraft(draftKey, mergedDraft);
  baseDraft = mergedDraft;
  if (CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
}

/** Store the id of each chip whose topic has become known, so that it follows a later rename. */
function bindChipsToTopics() {
  if (tags.selectedTags.some((tag) => !tag.id && refreshReference(tag).id))
    tags.setSelectedTags(tags.selectedTags);
  tags.handleTopicsChanged();
}

function handleKeyDown(event) {
  if (isInputMethodEvent(event) || suggestions.handleKeyDown(event)) return;
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    submitDraft();
  } else if (event.key === "Escape") {
    setQuotedMessage(null);
  } else if (event.key === "Backspace" && field.selectionEnd === 0 && !event.repeat) {
    tags.setSelectedTags(tags.selectedTags.slice(0, -1));
  }
}

field.addEventListener("input", handleInput);
field.addEventListener("keydown", handleKeyDown);
for (const eventType of ["click", "keyup"]) {
  field.addEventListener(eventType, () => findNameAtCaret(field) === undefined && suggestions.close());
}
getById("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  submitDraft();
  field.focus();
});
getById("skip").addEventListener("click", (event) => {
  event.preventDefault();
  field.focus();
});
viewChanged.listen(loadViewDraft);
topicsChanged.listen(throttleToFrame(bindChipsToTopics));
topicsReplaced.listen(() => {
  relocateOrphanedDrafts();
  saveDraft();
});
onDraftChangedByAnotherTab((key) => key === draftKey && saveDraft());

// On a phone, the focus would raise the keyboard over the messages.
if (matchMedia("(pointer: fine)").matches) field.focus();
