// Prevents input that the model's provider rejects from failing every later request of a pi session.
//
// After a failed request, each candidate removal is applied to a retry of the request. A removal is stored in
// the session only once the provider has accepted the request, so an error with another cause removes nothing.

type RemovalKind = "images" | "messages";
type Edit = { targetId: string; key: string; content: object[] };
type Removal = { kind: RemovalKind; edits: Edit[] };

const REMOVAL_ENTRY_TYPE = "superchat-removal";
// Errors that do not depend on the input. chat/agents/provider_errors.py has the same pattern.
const UNRELATED_ERROR_PATTERN = /\b(401|402|408|429|502|503|504|529)\b|connection|timed? ?out|rate.?limit|overloaded/i;
const IMAGE_PLACEHOLDER = { type: "text", text: "[The provider rejected this image, so you cannot view it.]" };
const MESSAGE_PLACEHOLDER = { type: "text", text: "[The provider rejected this message, so it was removed.]" };

const getKey = (message: any) => `${message.role}/${message.timestamp}/${message.toolCallId}`;
const isPrompt = ({ message }: any) => message.role === "user" || message.role === "custom";
const isInput = (item: any) => isPrompt(item) || item.message.role === "toolResult";
const isImage = (part: any) => part.type === "image";
const hasImage = ({ message }: any) => Array.isArray(message.content) && message.content.some(isImage);
const isAccepted = (message: any) =>
  message.role === "assistant" && (message.content.length > 0 || !["error", "aborted"].includes(message.stopReason));

function listRemovals(contextEntries: any[]): Removal[] {
  const items = contextEntries
    .filter(({ sourceEntry }) => ["message", "custom_message"].includes(sourceEntry.type))
    .flatMap(({ sourceEntry, messages }) => messages.map((message: any) => ({ targetId: sourceEntry.id, message })));
  const unansweredInput = items.slice(items.findLastIndex(({ message }) => isAccepted(message)) + 1).filter(isInput);
  const newImages = unansweredInput.filter(hasImage);
  const allImages = items.filter(hasImage);
  const earlierInput = unansweredInput.slice(0, Math.max(0, unansweredInput.findLastIndex(isPrompt)));
  const buildRemoval = (kind: RemovalKind, targets: any[]): Removal => ({
    kind,
    edits: targets.map(({ targetId, message }) => ({
      targetId,
      key: getKey(message),
      content:
        kind === "images"
          ? message.content.map((part: any) => (isImage(part) ? IMAGE_PLACEHOLDER : part))
          : [MESSAGE_PLACEHOLDER],
    })),
  });
  return [
    buildRemoval("images", newImages),
    buildRemoval("messages", earlierInput),
    buildRemoval("images", allImages.length > newImages.length ? allImages : []),
  ].filter(({ edits }) => edits.length);
}

export default function (pi: any, isEnabled = () => true, reportEvent = (_event: object) => {}) {
  let removals: Removal[] | undefined; // The remaining candidates. The current retry uses the first.
  let lastResponse: any;

  pi.on("message_end", ({ message }: any) => {
    if (message.role === "assistant") lastResponse = message;
  });

  pi.on("agent_before_settle", ({ outcome, entries, context: { contextEntries } }: any) => {
    if (outcome !== "error" || !isEnabled() || !lastResponse) return;
    if (isAccepted(lastResponse) || UNRELATED_ERROR_PATTERN.test(lastResponse.errorMessage ?? "")) return;
    removals = removals ? removals.slice(1) : listRemovals(contextEntries);
    if (!removals.length) return;
    // pi cannot continue after an assistant message, so omit the failed response, unless compaction already has.
    const omissions = contextEntries
      .filter(({ messages }: any) => messages.some((message: any) => getKey(message) === getKey(lastResponse)))
      .map(({ sourceEntry }: any) => ({ type: "context_edit", targetId: sourceEntry.id, replacement: null }));
    return { entries: [...entries, ...omissions], continue: true };
  });

  pi.on("context", ({ messages }: any) => {
    if (!removals?.length) return;
    const contents = new Map(removals[0].edits.map(({ key, content }) => [key, content]));
    return {
      messages: messages.map((message: any) => ({
        ...message,
        content: contents.get(getKey(message)) ?? message.content,
      })),
    };
  });

  pi.on("turn_end", ({ outcome, entries }: any) => {
    if (!removals?.length || outcome !== "completed") return;
    const [{ kind, edits }] = removals;
    removals = undefined;
    const entry = { type: "custom", customType: REMOVAL_ENTRY_TYPE, data: { kind } };
    reportEvent({ type: "entry_appended", entry }); // In RPC mode pi sends this event itself.
    const contextEdits = edits.map(({ targetId, content }) => ({
      type: "context_edit",
      targetId,
      replacement: { content },
    }));
    return { entries: [...entries, ...contextEdits, entry] };
  });

  pi.on("agent_settled", () => void (removals = undefined));
}
