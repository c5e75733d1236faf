import { getTurns } from "../view.js";

const RETRYABLE_STATES = ["failed", "stopped", "interrupted"];

/** A message that was split has one turn for each ticket. */
const getTurnKey = (messageId, ticket) => `${messageId} ${ticket ?? ""}`;

/** Return a function that derives `{needsApproval, retry}` for a message or turn from all `messages`. */
export function buildRelationLookup(messages) {
  const turns = new Map();
  const lastReplies = new Map();
  const lastPromptByTicket = new Map();
  const pendingApprovalKeys = new Set();
  for (const message of messages) {
    for (const turn of getTurns(message)) {
      turns.set(getTurnKey(message.id, turn.ticket), turn);
      if (turn.ticket) lastPromptByTicket.set(turn.ticket, message);
    }
    const ticket = message.ticket?.number;
    if (message.replyTo) lastReplies.set(getTurnKey(message.replyTo, ticket), message);
    if (message.approval?.state === "pending") pendingApprovalKeys.add(getTurnKey(message.about, ticket));
  }

  /** A turn has one Retry button: under its latest failure, or under its prompt if no failure is loaded. */
  function getRetryTarget(message, id, ticket) {
    const key = getTurnKey(id, ticket);
    if ((lastReplies.get(key) ?? message) !== message) return null;
    // A follow-up message has superseded this turn.
    if (lastPromptByTicket.has(ticket) && lastPromptByTicket.get(ticket).id !== id) return null;
    const state = turns.get(key)?.state ?? { error: "failed", stopped: "stopped" }[message.kind];
    return RETRYABLE_STATES.includes(state) ? { id, ticket, state } : null;
  }

  return (message, turn = message.turn) => {
    const id = message.replyTo ?? message.id;
    const ticket = turn?.ticket ?? message.ticket?.number;
    return {
      needsApproval: pendingApprovalKeys.has(getTurnKey(id, ticket)),
      retry: getRetryTarget(message, id, ticket),
    };
  };
}
