/** The orchestrator's screen: whether it is on, and what it decided about each message. */

import { getJson, postJson } from "../lib/api.js";
import { createActionButton } from "../controls.js";
import { getById, createElement, createListRenderer } from "../lib/dom.js";
import { createTimeElement } from "../lib/format.js";
import { renderPager, registerScreen } from "../screens.js";
import { onFrame } from "../lib/socket.js";
import { buildLinkAttributes } from "../view.js";
import { createTicketLink, ticketsChanged, ticketStore } from "./tickets.js";

const DECISION_LABELS = {
  pending: gettext("Assessing"),
  answer: gettext("Answered in the chat"),
  accept: gettext("Opened a ticket"),
  split: gettext("Split into tickets"),
  attach: gettext("Passed to a ticket"),
  stop: gettext("Stopped a ticket"),
  ignore: gettext("Ignored"),
  fallback: gettext("Could not decide"),
};

const renderDecisions = createListRenderer(getById("decisions"), "id", (decision) => [
  createElement(
    "p",
    { class: "facts" },
    createElement("strong", { class: decision.kind }, DECISION_LABELS[decision.kind] ?? decision.kind),
    createElement("bdi", {}, decision.place),
    createTimeElement(decision.at, { includeDate: true }),
    decision.model && createElement("bdi", {}, decision.model),
  ),
  createElement(
    "a",
    { class: "excerpt", dir: "auto", ...buildLinkAttributes({ message: decision.message }) },
    decision.excerpt || gettext("a message without text"),
  ),
  decision.reason && createElement("p", { dir: "auto" }, decision.reason),
  createElement("p", { class: "chips" }, decision.tickets.map(createTicketLink)),
]);

function renderScreen({ decisions, hasOlder }) {
  renderDecisions(decisions);
  renderPager(getById("decisions-pager"), hasOlder && decisions.at(-1).id);
}

ticketsChanged.listen(() => {
  if (!ticketStore.orchestrator) return;
  const { on: enabled, agent } = ticketStore.orchestrator;
  const text = gettext("The agent “%s” reads each new message, and decides whether it is work for a ticket.");
  getById("orchestrator-off").hidden = enabled;
  getById("orchestrator-on").textContent = enabled ? interpolate(text, [agent]) : "";
});

const enableOrchestrator = () => postJson("models", { role: "orchestrator", enabled: true });
getById("orchestrator-off").append(
  createActionButton(gettext("Turn it on"), enableOrchestrator, { className: "button primary" }),
);

onFrame(
  "tickets",
  registerScreen("orchestrator", ({ before }) => getJson("decisions", { before }), renderScreen),
);
