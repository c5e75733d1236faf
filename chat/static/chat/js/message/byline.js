/** A message's metadata line: sender, origin, time, tags, and the message that it replies to. */

import { isDeleted } from "../composer/tag-references.js";
import { createChip } from "../controls.js";
import { createElement, renderIfChanged, createIcon } from "../lib/dom.js";
import { createTimeElement } from "../lib/format.js";
import { getMessageTopics } from "../topics.js";
import { buildLinkAttributes } from "../view.js";
import { createTicketLink } from "../tickets/tickets.js";

const PLATFORM_LABELS = { panel: gettext("Panel"), discord: "Discord", wechat: gettext("WeChat") };

export function getSenderName({ role, sender }) {
  if (role === "notice") return "Superchat";
  return sender || (role === "agent" ? gettext("Agent") : gettext("Someone"));
}

export function renderByline(element, message) {
  const { id, role, at, via, place, kind, excerpt, ticket, unsent } = message;
  const topics = getMessageTopics(message).map(({ id, name }) => ({ id, name }));
  const referencedId = message.replyTo ?? message.about;
  const unsentTags = unsent?.tags.map((tag) => ({ name: tag.name, deleted: isDeleted(tag) }));
  renderIfChanged(
    element,
    [message.sender, at, place, kind, topics, referencedId, excerpt, ticket, unsentTags],
    () => [
      createElement("bdi", { class: "sender" }, getSenderName(message)),
      role === "user" && createElement("bdi", { class: "place" }, formatOrigin(via, place)),
      at && !unsent && createMessageLink(id, { class: "time" }, createTimeElement(at)),
      kind === "retry" && createElement("span", { class: "label" }, gettext("Retried")),
      ticket && createTicketLink(ticket),
      topics.map(({ id, name }) =>
        createElement(
          "a",
          { class: "chip", ...buildLinkAttributes({ topic: id }) },
          createElement("span", {}, name),
        ),
      ),
      unsentTags?.map(({ name, deleted }) => name && createChip(name, null, { deleted })),
      referencedId && createMessageLink(referencedId, { class: "answers" }, renderReplyExcerpt(excerpt)),
    ],
  );
}

export function formatOrigin(via, place) {
  const platform = PLATFORM_LABELS[via] ?? via;
  if (via === "panel" || !place) return platform;
  return place.includes(platform) ? place : `${platform} · ${place}`;
}

function renderReplyExcerpt(excerpt) {
  return [
    createIcon("reply"),
    createElement("span", { class: "visually-hidden" }, gettext("In answer to:")),
    createElement("bdi", {}, excerpt || gettext("a message without text")),
  ];
}

function createMessageLink(messageId, attributes, content) {
  return createElement(
    "a",
    { ...attributes, ...buildLinkAttributes({ message: messageId }), "data-message": messageId },
    content,
  );
}
