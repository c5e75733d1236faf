/** The client-side cache of the active and the latest tickets. */

import { getJson } from "../lib/api.js";
import { createElement, createIcon } from "../lib/dom.js";
import { createRefresher } from "../lib/refresher.js";
import { createSignal } from "../lib/signal.js";
import { onFrame } from "../lib/socket.js";
import { buildLinkAttributes } from "../view.js";

/** The keys are in display order. */
export const TICKET_STATES = {
  "needs-you": { label: gettext("Needs you"), icon: "notice", className: "warning", active: true },
  working: { label: gettext("Working"), icon: "working", className: "busy", active: true },
  queued: { label: gettext("Queued"), icon: "clock", className: "calm", active: true },
  failed: { label: gettext("Failed"), icon: "close", className: "danger" },
  unfinished: { label: gettext("Unfinished"), icon: "notice", className: "warning" },
  done: { label: gettext("Done"), icon: "check", className: "busy" },
  stopped: { label: gettext("Stopped"), icon: "stop", className: "calm" },
  merged: { label: gettext("Merged"), icon: "branch", className: "calm", closed: true },
  discarded: { label: gettext("Discarded"), icon: "bin", className: "calm", closed: true },
};

export const ticketStore = { tickets: [], orchestrator: null };
export const ticketsChanged = createSignal();
let openedTicket; // The ticket whose page was loaded last. It may be too old to be in `ticketStore`.

export function setOpenedTicket(ticket) {
  openedTicket = ticket;
  ticketsChanged.emit();
}

export const findTicketByNumber = (number) =>
  [openedTicket, ...ticketStore.tickets].find((ticket) => ticket?.number === number);

export function formatTicketName(number, title = findTicketByNumber(number)?.title) {
  return `#${number} ${title ?? ""}`.trim();
}

export function createTicketLink({ number, title }) {
  const name = createElement("bdi", {}, formatTicketName(number, title));
  return createElement("a", { class: "ticket-link", ...buildLinkAttributes({ ticket: number }) }, name);
}

export function renderTicketState(state) {
  const { label, icon, className } = TICKET_STATES[state];
  return createElement("span", { class: `state ${className}` }, createIcon(icon), label);
}

export function sortByState(tickets) {
  const stateOrder = Object.keys(TICKET_STATES);
  return [...tickets].sort(
    (first, second) => stateOrder.indexOf(first.state) - stateOrder.indexOf(second.state),
  );
}

async function loadTickets() {
  Object.assign(ticketStore, await getJson("tickets"));
  ticketsChanged.emit();
}

const refreshTickets = createRefresher(loadTickets, { cooldownMs: 100 });
for (const frameType of ["connected", "tickets", "models"]) onFrame(frameType, refreshTickets);
