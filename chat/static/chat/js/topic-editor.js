/** The dialog that renames, merges, archives or deletes the open topic. */

import { postJson } from "./lib/api.js";
import { requestConfirmation } from "./confirm.js";
import { onPress } from "./controls.js";
import { isInputMethodEvent, getById } from "./lib/dom.js";
import { findTopics, getTopicById } from "./topics.js";
import { buildViewUrl, getCurrentView, navigateTo, viewChanged } from "./view.js";

const dialog = getById("topic-editor");
const nameInput = getById("topic-name");
const targetSelect = getById("topic-target");
const showError = (text) => (getById("topic-error").textContent = text);
let topic;

function openDialog() {
  topic = getTopicById(getCurrentView().topic);
  if (!topic) return;
  const otherTopics = findTopics().filter(({ id }) => id !== topic.id);
  nameInput.value = topic.name;
  targetSelect.replaceChildren(...otherTopics.map(({ name, id }) => new Option(name, id)));
  getById("topic-merging").hidden = otherTopics.length === 0;
  getById("topic-archive").textContent = topic.archived ? gettext("Unarchive") : gettext("Archive");
  showError("");
  dialog.showModal();
}

async function postTopicAction(action, params) {
  await postJson(`topics/${action}`, { id: topic.id, ...params });
  dialog.close();
}

/** Navigates first, because the change feed can report the topic's removal before the request returns. */
function navigateAndPost(view, action, params) {
  navigateTo(buildViewUrl(view), { replace: true });
  return postTopicAction(action, params);
}

async function mergeTopic() {
  const names = { topic: topic.name, into: targetSelect.selectedOptions[0].text };
  const isConfirmed = await requestConfirmation({
    question: interpolate(gettext("Merge “%(topic)s” into “%(into)s”?"), names, true),
    consequence: gettext(
      "Its messages take the other tag, and its own settings are deleted. This cannot be undone.",
    ),
    confirmLabel: gettext("Merge"),
  });
  if (isConfirmed)
    await navigateAndPost({ topic: targetSelect.value }, "merge", { into: targetSelect.value });
}

async function deleteTopic() {
  const isConfirmed = await requestConfirmation({
    question: interpolate(gettext("Delete the topic “%s”?"), [topic.name]),
    consequence: gettext("Its messages stay, without this tag. This cannot be undone."),
    confirmLabel: gettext("Delete"),
  });
  if (isConfirmed) await navigateAndPost({}, "delete");
}

const renameButton = onPress(
  getById("topic-rename"),
  () => postTopicAction("rename", { name: nameInput.value }),
  showError,
);
onPress(getById("topic-archive"), () => postTopicAction("archive", { archived: !topic.archived }), showError);
onPress(getById("topic-merge"), mergeTopic, showError);
onPress(getById("topic-delete"), deleteTopic, showError);
nameInput.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && !isInputMethodEvent(event)) renameButton.click();
});
getById("edit-topic").addEventListener("click", openDialog);
viewChanged.listen(() => (getById("edit-topic").hidden = !getCurrentView().topic));
