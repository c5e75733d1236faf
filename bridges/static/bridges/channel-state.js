// Polls the channel's state and updates it above the form, without touching the form's input.
document.addEventListener("DOMContentLoaded", () => {
  const POLL_INTERVAL_MS = 2000;
  const stateElement = document.getElementById("channel-state");
  if (!stateElement) return;

  const refreshState = async () => {
    const html = await (await fetch(location.href)).text();
    const fetchedElement = new DOMParser().parseFromString(html, "text/html").getElementById(stateElement.id);
    if (fetchedElement && !fetchedElement.isEqualNode(stateElement))
      stateElement.replaceChildren(...fetchedElement.childNodes);
  };
  const pollState = async () => {
    // A failed request, such as during a server restart, is retried at the next poll.
    if (!document.hidden) await refreshState().catch(() => {});
    setTimeout(pollState, POLL_INTERVAL_MS);
  };
  setTimeout(pollState, POLL_INTERVAL_MS);
});
