// Some models receive every system message of a session. A guest's turn must send only the current system prompt,
// because the system prompts of the owner's turns contain private instructions.
import { getCurrentSystemMessage } from "@earendil-works/pi-ai";

export default function (pi: any) {
  pi.on("context_with_system", ({ messages }: any) => ({
    messages: [getCurrentSystemMessage(messages), ...messages.filter(({ role }: any) => role !== "system")],
  }));
}
