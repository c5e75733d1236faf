/** The list of messages that need the owner's action. Each has the same buttons as in the stream. */

import { postJson } from "../lib/api.js";
import { createActionButton } from "../controls.js";
import { reconcileChildren, getById, createElement, renderIfChanged, KeyedCache } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { MessageRow } from "../message/row.js";
import { getScreenElement } from "../screens.js";
import { buildRelationLookup } from "../stream/relations.js";
import { getCurrentView, buildLinkAttributes, viewChanged } from "../view.js";
import { attention, attentionChanged } from "./store.js";

const NEED_LABELS = {
  approval: gettext("Approval"),
  question: gettext("Question"),
  failure: gettext("Failure"),
  undelivered: gettext("Not delivered"),
};

const entries = new KeyedCache();

function createEntry(message) {
  const [header, row] = [createElement("div", { class: "need" }), new MessageRow(message)];
  return { header, row, element: createElement("li", {}, header, row.element) };
}

function renderEntryHeader({ id, need, ticket }) {
  const linkLabel = need === "question" ? gettext("Answer") : gettext("Open");
  return [
    createElement("h2", {}, NEED_LABELS[need] ?? need),
    createElement(
      "a",
      { class: "quiet", ...buildLinkAttributes({ ticket: ticket?.number, message: id }) },
      linkLabel,
    ),
    need !== "approval" &&
      createActionButton(gettext("Dismiss"), () => dismissMessage(id), { className: "quiet", guarded: true }),
  ];
}

async function dismissMessage(id) {
  await postJson("attention/dismiss", { id });
  getScreenElement("needs-you").focus({ preventScroll: true });
}

function renderScreen() {
  const { needsYou } = attention;
  getScreenElement("needs-you").ariaBusy = String(!needsYou);
  if (!needsYou) return;
  getById("needs-count").textContent = needsYou.length ? formatNumber(needsYou.length) : "";
  // Oldest first, so that a new approval never moves an existing Allow button from under the pointer.
  const messages = getCurrentView().show === "needs-you" ? [...needsYou].reverse() : [];
  const getRelations = buildRelationLookup(messages);
  const compareApprovalsFirst = (first, second) => (second.need === "approval") - (first.need === "approval");
  const elements = messages.sort(compareApprovalsFirst).map((message) => {
    const { header, row, element } = entries.get(message.id, () => createEntry(message));
    renderIfChanged(header, message.need, () => renderEntryHeader(message));
    row.update(message, getRelations);
    return element;
  });
  entries.evictUnused();
  reconcileChildren(getById("needs"), elements);
}

attentionChanged.listen(renderScreen);
viewChanged.listen(renderScreen);
