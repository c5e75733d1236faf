/** The dialog that edits one message's tags. Each change is saved immediately. */

import { postJson } from "../lib/api.js";
import { createChip } from "../controls.js";
import { isInputMethodEvent, getById } from "../lib/dom.js";
import { getExcerpt } from "../lib/format.js";
import { Suggestions } from "../suggestions.js";
import { showToast } from "../toast.js";
import { addMissingTopics, getMessageTopics } from "../topics.js";

const dialog = getById("tag-editor");
const field = getById("tag-name");
const errorElement = getById("tag-editor-error");
const suggestions = new Suggestions(field, getById("tag-suggestions"), addTag);
let editedMessage;
let lastSave = Promise.resolve();

export function openTagEditor(message) {
  editedMessage = { id: message.id, topics: getMessageTopics(message) };
  getById("tag-editor-excerpt").textContent = getExcerpt(message);
  field.value = errorElement.textContent = "";
  renderChips();
  dialog.showModal();
}

const getTagNames = () => editedMessage.topics.map(({ name }) => name);

function renderChips() {
  getById("tag-editor-tags").replaceChildren(
    ...editedMessage.topics.map((topic) => createChip(topic.name, () => removeTag(topic))),
  );
}

function removeTag({ id, name }) {
  field.focus();
  return saveChange({ remove: [{ id, name }] });
}

async function addTag(name) {
  field.value = "";
  suggestions.close();
  const message = editedMessage;
  const isSaved = await saveChange(name && { add: [name] });
  if (!isSaved && message === editedMessage) field.value ||= name;
  return isSaved;
}

/** Saves run sequentially and send only `change`, which preserves other tabs' edits. Resolves to success. */
function saveChange(change) {
  const message = editedMessage;
  lastSave = lastSave.then(async () => {
    try {
      if (change) {
        const response = await postJson("chat/tags", { id: message.id, ...change });
        addMissingTopics(response.topics);
        message.topics = getMessageTopics(response.message);
      }
    } catch (error) {
      if (dialog.open && message === editedMessage) errorElement.textContent = error.message;
      else showToast(error.message);
      return false;
    }
    errorElement.textContent = "";
    renderChips();
    return true;
  });
  return lastSave;
}

const getTypedName = () => field.value.trim().replace(/^@/, "");

field.addEventListener("input", () => {
  if (field.value) suggestions.showMatches(getTypedName(), { excludedNames: getTagNames() });
  else suggestions.close();
});
field.addEventListener("keydown", (event) => {
  if (isInputMethodEvent(event) || suggestions.handleKeyDown(event)) return;
  if (event.key === "ArrowDown")
    suggestions.showMatches(getTypedName(), { excludedNames: getTagNames(), preselect: true });
  if (event.key !== "Enter" || !getTypedName()) return;
  event.preventDefault();
  addTag(getTypedName());
});
getById("tag-editor-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (await addTag(getTypedName())) dialog.close();
});
