// Suspends every tool call until Superchat responds. Any response but "allow" blocks the call.
export default function (pi: any) {
  pi.on("tool_call", async (event: any, context: any) => {
    const call = { id: event.toolCallId, tool: event.toolName, input: event.input };
    const answer = await context.ui.input("superchat-gate", JSON.stringify(call), { signal: context.signal });
    return answer === "allow" ? undefined : { block: true, reason: answer ?? "Superchat gave no answer." };
  });

  // Registered last: Superchat checks for this command to verify that the handler above is installed.
  pi.registerCommand("superchat-gate", { description: "Superchat approves tool calls", handler: async () => {} });
}
