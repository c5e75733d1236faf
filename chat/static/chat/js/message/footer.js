/** A message's footer: its status lines and action buttons. */

import { postJson } from "../lib/api.js";
import { editUnsentMessage } from "../composer/composer.js";
import { discardOutboxEntry } from "../composer/outbox.js";
import { createActionButton } from "../controls.js";
import { createElement, renderIfChanged, createIcon } from "../lib/dom.js";
import { pageConfig } from "../page.js";

const ACTIVE_TURN_STATES = ["assessing", "no-agent", "waiting", "running"];
const ICON_CLASSES = {
  clock: "calm",
  check: "calm",
  stop: "calm",
  working: "busy",
  notice: "warning",
  close: "danger",
};

const createStatus = (icon, text, detail = "") => ({ icon, text, detail });

export class Footer {
  #statuses = createElement("div", { class: "states" });
  #actions = createElement("div", { class: "actions" });
  element = createElement("footer", {}, this.#statuses, this.#actions);

  update(message, relations) {
    renderStatuses(this.#statuses, message, relations);
    renderActions(this.#actions, message, relations);
  }
}

function renderStatuses(element, message, { needsApproval }) {
  const statuses = [
    message.unsent && getUnsentStatus(message.unsent),
    message.draft && getDraftStatus(message.draft.turn),
    message.turn && getTurnStatus(message.turn, needsApproval),
    message.approval && getApprovalStatus(message.approval),
    ...(message.deliveries ?? []).map(getDeliveryStatus),
  ].filter(Boolean);
  renderIfChanged(element, statuses, () =>
    statuses.map(({ icon, text, detail }) =>
      createElement(
        "p",
        { class: `state ${ICON_CLASSES[icon]}` },
        createIcon(icon),
        createElement("span", {}, text, detail && [" ", createElement("span", { class: "detail" }, detail)]),
      ),
    ),
  );
}

function getUnsentStatus({ refusal, isDelayed }) {
  if (refusal) return createStatus("close", gettext("Not sent"), refusal);
  if (isDelayed)
    return createStatus("notice", gettext("Not sent yet"), gettext("It goes once Superchat can be reached."));
  return createStatus("clock", gettext("Sending"));
}

function getDraftStatus(turn) {
  if (turn?.stopping) return createStatus("working", gettext("Stopping"));
  return turn?.activity
    ? createStatus("working", gettext("Working"), turn.activity)
    : createStatus("working", gettext("Writing"));
}

function getTurnStatus(turn, needsApproval) {
  if (turn.stopping) return createStatus("working", gettext("Stopping"));
  if (turn.state === "running" && needsApproval)
    return createStatus("notice", gettext("Needs you"), turn.activity);
  return {
    assessing: createStatus("working", gettext("Assessing"), gettext("The orchestrator is reading it.")),
    "no-agent": createStatus("notice", gettext("Waiting for an agent"), turn.activity),
    waiting: createStatus("clock", gettext("Queued")),
    running: createStatus("working", gettext("Working"), turn.activity),
    failed: createStatus("close", gettext("Failed")),
    stopped: createStatus("stop", gettext("Stopped")),
    interrupted: createStatus("notice", gettext("Interrupted")),
  }[turn.state];
}

function getApprovalStatus({ state: outcome, by }) {
  const formatDecision = (templateWithName, fallbackText) =>
    by ? interpolate(templateWithName, [by]) : fallbackText;
  return {
    allowed: createStatus("check", formatDecision(gettext("Allowed by %s"), gettext("Allowed"))),
    denied: createStatus("stop", formatDecision(gettext("Denied by %s"), gettext("Denied"))),
    expired: createStatus("clock", gettext("Expired"), gettext("Nothing was run.")),
  }[outcome];
}

function getDeliveryStatus({ place, state: outcome, error }) {
  const formatWithPlace = (text) => interpolate(text, [place]);
  return {
    sent: createStatus("check", formatWithPlace(gettext("Delivered to %s"))),
    pending: createStatus("clock", formatWithPlace(gettext("Pending for %s")), error),
    held: createStatus("notice", formatWithPlace(gettext("Held for %s")), error),
    failed: createStatus("close", formatWithPlace(gettext("Failed to reach %s")), error),
    cancelled: createStatus("stop", formatWithPlace(gettext("Not sent to %s")), error),
  }[outcome];
}

function renderActions(element, message, { retry }) {
  const { id, turn, unsent } = message.draft ? { id: message.replyTo, turn: message.draft.turn } : message;
  const needsAgent = turn?.state === "no-agent" && !turn.activity;
  const canStop = ACTIVE_TURN_STATES.includes(turn?.state) && !turn.stopping;
  const approvalNumber = message.approval?.state === "pending" && message.approval.number;
  const isBlocked = Boolean(unsent?.refusal || unsent?.isDelayed);
  renderIfChanged(element, [needsAgent, canStop, turn?.ticket, approvalNumber, isBlocked, retry], () => [
    needsAgent &&
      createElement(
        "a",
        { class: "button small", href: pageConfig.setupAgentUrl },
        gettext("Set up an agent"),
      ),
    canStop &&
      createActionButton(gettext("Stop"), () => postJson("chat/cancel", { id, ticket: turn.ticket })),
    approvalNumber && createApprovalButtons(approvalNumber),
    retry && createRetryButton(retry),
    isBlocked && createUnsentButtons(unsent),
  ]);
}

function createApprovalButtons(number) {
  const createButton = (label, answer, className) =>
    createActionButton(label, () => postJson("approvals", { number, answer }), {
      className,
      guarded: true,
    });
  return [
    createButton(gettext("Allow"), "allow", "button primary"),
    createButton(gettext("Allow all"), "allow-all", "button"),
    createButton(gettext("Deny"), "deny", "button"),
  ];
}

function createRetryButton({ id, ticket, state }) {
  const retryTurn = async () => {
    const { retried } = await postJson("chat/retry", { id, ticket });
    if (!retried) throw new Error(gettext("That message has already been tried again."));
  };
  const label = state === "interrupted" ? gettext("Continue") : gettext("Retry");
  return createActionButton(label, retryTurn, { guarded: true });
}

function createUnsentButtons({ id }) {
  return [
    createActionButton(gettext("Edit"), () => editUnsentMessage(id)),
    createActionButton(gettext("Discard"), () => discardOutboxEntry(id), { guarded: true }),
  ];
}
