import { ApiError } from "./api.js";
import { coalesceCalls, RetryTimer } from "./timing.js";

/**
 * Wrap `load`, which fetches and renders data, so that it can be called on every change notification.
 * Runs never overlap, are at least `cooldownMs` apart, and are retried after a transient `ApiError`.
 */
export function createRefresher(load, { cooldownMs = 0, onError = () => {} } = {}) {
  const refresh = coalesceCalls(async () => {
    try {
      await load();
      retry.reset();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      onError(error.message);
      if (!error.isPermanent) retry.schedule();
    }
    if (cooldownMs) await new Promise((resolve) => setTimeout(resolve, cooldownMs));
  });
  const retry = new RetryTimer(refresh);
  return refresh;
}
