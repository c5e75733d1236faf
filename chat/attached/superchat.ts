// Attaches the pi in this terminal to Superchat. `attach_pi` installs this file, and overwrites it when run again.
//
// An exchange is one prompt and the events of pi's response. The events are retained until Superchat has stored
// the outcome, and are resent on every connection, so a dropped connection loses none.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import registerRecovery from "../superchat_recovery.ts";

type Exchange = { id: string; events: object[]; stopReason?: string };

const INBOUND_MESSAGE_TYPE = "channel-inbound";
const TICK_INTERVAL_MS = 250;
const RECONNECT_DELAY_MS = 1_000;
const PING_INTERVAL_MS = 15_000;
const MAX_TEXT_LENGTH = 150_000; // Keeps a frame within what Superchat accepts.
const STANDBY_STATUS = "another terminal serves. /superchat takes over";
const STATUS_BY_CLOSE_CODE: Record<number, string> = {
  4401: "the token was revoked. Run attach_pi again, then /superchat",
  4404: "its agent was removed. Run attach_pi again, then /superchat",
  4409: STANDBY_STATUS,
};

// /new and /reload evaluate this file again, so state that must survive them is stored on `globalThis`.
const state = ((globalThis as any).superchatAttached ??= {
  client: randomUUID(),
  exchanges: new Map<string, Exchange>(),
  prompts: [] as any[],
  refusal: "",
  takeOver: false,
});

export default function (pi: any) {
  let context: any; // Set only in TUI mode.
  let timer: ReturnType<typeof setInterval> | undefined;
  let socket: WebSocket | undefined;
  let isServing = false;
  let hasActivity = false;
  let lastReceivedAt = 0;
  let lastPingAt = 0;
  let currentExchange: Exchange | undefined;
  const abortedExchanges: Exchange[] = [];

  const showStatus = (status: string) => context?.ui.setStatus("superchat", `Superchat: ${status}`);
  const sendFrame = (frame: object) => socket?.readyState === WebSocket.OPEN && socket.send(JSON.stringify(frame));

  function connect() {
    lastReceivedAt = Date.now();
    let settings: any;
    try {
      const agentDirectory = (process.env.PI_CODING_AGENT_DIR || "~/.pi/agent").replace(/^~(?=\/|$)/, homedir());
      settings = JSON.parse(readFileSync(join(agentDirectory, "superchat.json"), "utf8"));
      socket = new WebSocket(settings.url, { headers: { Authorization: `Bearer ${settings.token}` } } as any);
    } catch {
      return showStatus("not set up. Run attach_pi");
    }
    let buffer = "";
    socket.onopen = () =>
      sendFrame({
        type: "hello",
        agent: settings.agent,
        client: state.client,
        cwd: context.cwd,
        takeOver: state.takeOver,
      });
    socket.onmessage = ({ data }) => {
      lastReceivedAt = Date.now();
      buffer += data; // A large frame, such as one with images, arrives in several chunks.
      if (!data.endsWith("\n")) return;
      const frame = JSON.parse(buffer);
      buffer = "";
      handleFrame(frame);
    };
    socket.onclose = socket.onerror = ({ code }: any) => {
      disconnect();
      state.refusal = STATUS_BY_CLOSE_CODE[code] ?? "";
      if (state.refusal) state.prompts.splice(0).forEach(({ id }: any) => state.exchanges.delete(id));
      showStatus(state.refusal || `cannot reach ${new URL(settings.url).host}. Trying again`);
    };
  }

  function disconnect() {
    const oldSocket = socket;
    socket = undefined;
    isServing = false;
    lastReceivedAt = Date.now();
    if (!oldSocket) return;
    oldSocket.onopen = oldSocket.onmessage = oldSocket.onclose = oldSocket.onerror = null;
    oldSocket.close();
  }

  function handleFrame(frame: any) {
    if (frame.type === "serving") {
      isServing = true;
      state.takeOver = false;
      showStatus("attached");
      for (const { id, events } of state.exchanges.values())
        events.forEach((event: object, index: number) => sendFrame({ type: "event", id, index, event }));
    } else if (frame.type === "prompt" && !state.exchanges.has(frame.id)) {
      openExchange(frame.id, { type: "received" });
      state.prompts.push(frame);
      startNextPrompt();
    } else if (frame.type === "forget") {
      state.exchanges.delete(frame.id);
      state.prompts = state.prompts.filter(({ id }: any) => id !== frame.id);
      if (frame.abort && currentExchange?.id === frame.id) context.abort();
    }
  }

  function openExchange(id: string, firstEvent: object): Exchange {
    const exchange = { id, events: [] };
    state.exchanges.set(id, exchange);
    recordEvent(firstEvent, exchange);
    return exchange;
  }

  function recordEvent(event: object, exchange = currentExchange) {
    if (!exchange || state.exchanges.get(exchange.id) !== exchange) return;
    const index = exchange.events.push(event) - 1;
    if (isServing) sendFrame({ type: "event", id: exchange.id, index, event });
  }

  function finishExchange(reason: "answered" | "aborted" | "refused") {
    if (reason !== "aborted") recordEvent({ type: "end", how: reason });
    else if (currentExchange) {
      // pi also aborts when it quits. Delay the report, so that quitting is not reported as the Escape key.
      abortedExchanges.push(currentExchange);
      setTimeout(reportAborted, TICK_INTERVAL_MS).unref();
    }
    currentExchange = undefined;
  }

  function reportAborted() {
    for (const exchange of abortedExchanges.splice(0)) recordEvent({ type: "end", how: "aborted" }, exchange);
  }

  // Prompts are queued in `state.prompts`, because the Escape key clears pi's own queue.
  function startNextPrompt() {
    if (!context.isIdle()) return;
    if (currentExchange) finishExchange("refused"); // pi could not start the run, so it emitted no `agent_settled`.
    if (!isServing || !state.prompts.length) return;
    const { id, text, images, title, body } = state.prompts.shift();
    currentExchange = state.exchanges.get(id);
    const content = [{ type: "text", text }, ...images];
    pi.sendMessage(
      { customType: INBOUND_MESSAGE_TYPE, content, display: true, details: { title, body } },
      { triggerTurn: true, deliverAs: "followUp" },
    );
  }

  function handleTick() {
    startNextPrompt();
    if (hasActivity && isServing) sendFrame({ type: "busy" });
    hasActivity = false;
    const now = Date.now();
    if (!socket) {
      if (!state.refusal && now - lastReceivedAt >= RECONNECT_DELAY_MS) connect();
    } else if (now - lastPingAt > PING_INTERVAL_MS) {
      if (lastPingAt > lastReceivedAt) return disconnect(); // After system sleep, a dead socket can appear open.
      lastPingAt = now;
      sendFrame({ type: "ping" });
    }
  }

  function handleTypedMessage(message: any) {
    // A message typed between two tool calls steers the current exchange, whose reply still goes to its sender.
    const steers = Boolean(currentExchange && (currentExchange.stopReason ?? "toolUse") === "toolUse");
    if (currentExchange && !steers) finishExchange("answered");
    if (state.refusal) return;
    const exchange = openExchange(`t-${randomUUID()}`, { type: "typed", text: extractText(message), steers });
    if (!steers) currentExchange = exchange;
  }

  pi.on("session_start", (_event: any, sessionContext: any) => {
    if (sessionContext.mode !== "tui") return;
    context = sessionContext;
    showStatus(state.refusal || "connecting");
    timer = setInterval(handleTick, TICK_INTERVAL_MS);
    handleTick();
  });

  pi.on("session_shutdown", async ({ reason }: any) => {
    clearInterval(timer);
    const closingSocket = socket;
    if (reason === "quit") sendFrame({ type: "quit" });
    else {
      finishExchange("aborted");
      reportAborted();
    }
    const wasServing = isServing;
    disconnect();
    context = undefined;
    if (wasServing && closingSocket)
      await new Promise((resolve) => {
        closingSocket.onclose = resolve;
        setTimeout(resolve, RECONNECT_DELAY_MS).unref();
      });
  });

  pi.on("message_update", ({ type, assistantMessageEvent: { type: kind, delta } }: any) => {
    hasActivity = true;
    // Report only that a reasoning block started, and never its text.
    if (kind === "thinking_start") recordEvent({ type, assistantMessageEvent: { type: kind } });
    if (kind !== "text_delta") return;
    for (let offset = 0; offset < delta.length; offset += MAX_TEXT_LENGTH)
      recordEvent({
        type,
        assistantMessageEvent: { type: kind, delta: delta.slice(offset, offset + MAX_TEXT_LENGTH) },
      });
  });

  pi.on("message_end", ({ type, message }: any) => {
    if (context && message.role === "user") handleTypedMessage(message);
    if (!currentExchange || message.role !== "assistant") return;
    const { role, stopReason, errorMessage, usage } = message;
    currentExchange.stopReason = stopReason;
    recordEvent({
      type,
      message: { role, stopReason, usage, errorMessage: truncateText(errorMessage), ...buildTextContent(message) },
    });
  });

  pi.on("tool_execution_start", ({ type, toolCallId, toolName, args }: any) => {
    if (!currentExchange) return;
    const argumentsJson = JSON.stringify(args ?? {});
    const fitsInFrame = argumentsJson.length <= MAX_TEXT_LENGTH;
    recordEvent({
      type,
      toolCallId,
      toolName,
      args: fitsInFrame ? args : { path: args.path, start: truncateText(argumentsJson) },
    });
  });

  pi.on("tool_execution_update", () => void (hasActivity = true));

  pi.on("tool_execution_end", ({ type, toolCallId, result, isError }: any) => {
    if (currentExchange) recordEvent({ type, toolCallId, isError, result: buildTextContent(result) });
  });

  pi.on("session_compact", ({ willRetry }: any) => recordEvent({ type: "compaction_end", willRetry }));

  registerRecovery(pi, () => Boolean(currentExchange), recordEvent);

  pi.on("agent_settled", ({ aborted }: any) => finishExchange(aborted ? "aborted" : "answered"));

  pi.registerCommand("superchat", {
    description: "Have this terminal answer Superchat's messages",
    handler: async () => {
      if (!context || isServing) return;
      Object.assign(state, { refusal: "", takeOver: true });
      disconnect();
      connect();
    },
  });

  pi.registerMessageRenderer(INBOUND_MESSAGE_TYPE, ({ details }: any, _options: any, theme: any) => {
    if (typeof details?.body !== "string") return undefined;
    const render = (width: number) => [
      ...wrapText(details.title, width).map((line) => theme.fg("accent", line)),
      ...wrapText(details.body, width),
    ];
    return { render, invalidate() {} };
  });
}

const truncateText = (text?: string) => text?.slice(0, MAX_TEXT_LENGTH);
const buildTextContent = (message: any) => ({ content: [{ type: "text", text: extractText(message) }] });

function extractText(message: any): string {
  const content = message?.content ?? [];
  return truncateText(typeof content === "string" ? content : content.map((part: any) => part.text ?? "").join(""))!;
}

// pi exits if a line is wider than the terminal, so any character that may be wide counts as two columns.
// Control characters are removed, so that a sender cannot inject terminal escape sequences.
function wrapText(text: string, width: number): string[] {
  const countColumns = (segment: string) =>
    [...segment].reduce((sum, character) => sum + (character < "\u0900" ? 1 : 2), 0);
  const lines: string[] = [];
  for (const paragraph of text.replaceAll("\t", "  ").split("\n")) {
    let [line, lineWidth] = ["", 0];
    for (const word of paragraph.replace(/\p{Cc}/gu, "").split(/(?<= )/))
      for (const segment of countColumns(word) < width - 1 ? [word] : word) {
        if (lineWidth + countColumns(segment) > width - 1) {
          lines.push(` ${line}`);
          [line, lineWidth] = ["", 0];
        }
        line += segment;
        lineWidth += countColumns(segment);
      }
    lines.push(` ${line}`);
  }
  return lines;
}
