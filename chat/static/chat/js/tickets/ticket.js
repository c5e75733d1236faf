/** A ticket's page: the header, with its metadata and action buttons, and the list of steps. */

import { getJson, postJson } from "../lib/api.js";
import { requestConfirmation } from "../confirm.js";
import { createActionButton } from "../controls.js";
import { getById, createElement, renderIfChanged, createIcon } from "../lib/dom.js";
import { formatNumber } from "../lib/format.js";
import { createStepListRenderer } from "../message/steps.js";
import { locale } from "../page.js";
import { createRefresher } from "../lib/refresher.js";
import { createSignal } from "../lib/signal.js";
import { onFrame } from "../lib/socket.js";
import {
  buildViewUrl,
  isInView,
  getCurrentView,
  buildLinkAttributes,
  setAriaCurrent,
  viewChanged,
} from "../view.js";
import { setOpenedTicket, TICKET_STATES, formatTicketName, renderTicketState } from "./tickets.js";

const OPERATION_LABELS = { merge: gettext("Merging"), discard: gettext("Discarding") };
const TURN_STATE_LABELS = {
  interrupted: gettext("Interrupted"),
  stopped: gettext("Stopped"),
  failed: gettext("Failed"),
};
const currencyFormat = new Intl.NumberFormat(locale, {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 4,
});
const renderSteps = createStepListRenderer(getById("ticket-steps"));
const refreshTicket = createRefresher(loadTicket, { cooldownMs: 100, onError: showError });
let ticketNumber = null;
let isAwaitingOutcome = false;
let reportedNote = "";

/** The merges of the open ticket, and the git tree of the diff that Changes shows, if it shows one. */
export const reviewState = { merges: [], tree: "" };

/** Emitted after each fetch of the open ticket, which may have changed. */
export const ticketReloaded = createSignal();

async function loadTicket() {
  const requestedNumber = ticketNumber;
  const detail = requestedNumber && (await getJson("tickets/detail", { number: ticketNumber }));
  if (!detail || requestedNumber !== ticketNumber) return;
  const { ticket, steps, usage, unfinished: unfinishedTurns, merges } = detail;
  reviewState.merges = merges;
  setOpenedTicket(ticket);
  renderStatus(ticket, steps);
  renderActions(ticket, unfinishedTurns);
  renderUnfinishedTurns(ticket, unfinishedTurns);
  renderMetadata(ticket, usage);
  renderSteps(steps);
  if (isAwaitingOutcome && !ticket.order && ticket.note) {
    isAwaitingOutcome = false;
    if (!TICKET_STATES[ticket.state].closed) showError((reportedNote = ticket.note));
  } else if (reportedNote && reportedNote !== ticket.note) showError((reportedNote = ""));
  const note = reportedNote ? "" : ticket.note;
  renderIfChanged(getById("ticket-note"), note, () => formatCodeSpans(note));
  ticketReloaded.emit();
}

function renderStatus({ state, order: operation }, steps) {
  const activity = state === "working" && steps.findLast((step) => step.state === "running")?.title;
  renderIfChanged(getById("ticket-state"), [state, operation, activity], () => [
    operation
      ? createElement("span", { class: "state busy" }, createIcon("working"), OPERATION_LABELS[operation])
      : renderTicketState(state),
    activity && createElement("code", {}, activity),
  ]);
}

function renderActions({ state, order: operation, canMerge, updatedAt }, unfinishedTurns) {
  const { active, closed } = TICKET_STATES[state];
  const canRetry = !active && unfinishedTurns.length > 0;
  const retryLabel = ["failed", "stopped"].includes(state) ? gettext("Retry") : gettext("Continue");
  const canMergeNow = !active && canMerge;
  const createButton = (label, action, className = "button small") =>
    createActionButton(label, action, { className, onError: showError });
  // `updatedAt` recreates the Merge button when a turn ends, which restarts its press guard.
  const dependencies = [
    ticketNumber,
    active,
    canRetry && retryLabel,
    closed,
    operation,
    canMergeNow && updatedAt,
  ];
  renderIfChanged(getById("ticket-orders"), dependencies, () => {
    if (operation) return null;
    return [
      active && createButton(gettext("Stop"), () => requestOperation("stop")),
      canRetry && createButton(retryLabel, () => requestOperation("retry")),
      canMergeNow && createButton(gettext("Merge"), () => requestOperation("merge"), "button small primary"),
      !closed && createButton(gettext("Discard"), discardTicket),
    ];
  });
}

function renderUnfinishedTurns({ state }, unfinishedTurns) {
  // The ticket's state already reports a single failed or stopped turn.
  const visibleTurns =
    ["failed", "stopped"].includes(state) && unfinishedTurns.length === 1 ? [] : unfinishedTurns;
  renderIfChanged(getById("ticket-unfinished"), [ticketNumber, visibleTurns], () =>
    visibleTurns.map(({ message, state, excerpt }) =>
      createElement(
        "li",
        {},
        createElement("span", { class: "state warning" }, TURN_STATE_LABELS[state]),
        createElement(
          "a",
          buildLinkAttributes({ ticket: ticketNumber, message }),
          createElement("bdi", {}, excerpt),
        ),
      ),
    ),
  );
}

function renderMetadata({ agent, model, branch, baseBranch, place }, { inputTokens, outputTokens, cost }) {
  const tokens = { input: formatNumber(inputTokens), output: formatNumber(outputTokens) };
  const items = [
    [agent, model].filter(Boolean).join(" · "),
    interpolate(gettext("From %s"), [place]),
    branch && [branch, baseBranch].filter(Boolean).join(" → "),
    inputTokens + outputTokens && interpolate(gettext("%(input)s tokens in, %(output)s out"), tokens, true),
    Number(cost) && currencyFormat.format(cost),
  ];
  renderIfChanged(getById("ticket-facts"), items, () =>
    items.map((item) => item && createElement("bdi", {}, item)),
  );
}

async function requestOperation(operation) {
  const requestedNumber = ticketNumber;
  showError("");
  const isReviewing = operation === "merge" && getCurrentView().show === "changes";
  await postJson(`tickets/${operation}`, {
    number: ticketNumber,
    ...(isReviewing && { tree: reviewState.tree }),
  });
  isAwaitingOutcome = operation in OPERATION_LABELS && requestedNumber === ticketNumber;
  refreshTicket();
}

async function discardTicket() {
  const requestedNumber = ticketNumber;
  const isConfirmed = await requestConfirmation({
    question: interpolate(gettext("Discard %s?"), [formatTicketName(ticketNumber)]),
    consequence: gettext(
      "Its directory and branch are deleted, with the changes that are not merged. Its messages stay, and so do files that are not in git.",
    ),
    confirmLabel: gettext("Discard"),
  });
  if (isConfirmed && requestedNumber === ticketNumber) await requestOperation("discard");
}

/** The server puts names and commands between backticks. */
function formatCodeSpans(text) {
  return text.split("`").map((part, index) => (index % 2 ? part && createElement("code", {}, part) : part));
}

function showError(text) {
  renderIfChanged(getById("ticket-problem"), text, () => formatCodeSpans(text));
}

viewChanged.listen(() => {
  const { ticket, show } = getCurrentView();
  getById("ticket").hidden = !ticket;
  for (const tab of getById("ticket-tabs").children) {
    tab.href = buildViewUrl({ ticket, show: tab.dataset.tab });
    setAriaCurrent(tab, tab.dataset.tab === (show ?? ""));
  }
  if (ticket === ticketNumber) return;
  ticketNumber = ticket;
  isAwaitingOutcome = false;
  reportedNote = "";
  Object.assign(reviewState, { merges: [], tree: "" });
  for (const idSuffix of ["state", "orders", "facts", "unfinished", "note", "problem"])
    renderIfChanged(getById(`ticket-${idSuffix}`), null, () => null);
  renderSteps([]);
  refreshTicket();
});
onFrame("connected", refreshTicket);
onFrame("tickets", refreshTicket);
onFrame(
  "message",
  ({ message }) => ticketNumber && isInView({ ticket: ticketNumber }, message) && refreshTicket(),
);
