const HIDDEN_TAB_DELAY_MS = 250;
const MIN_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 4000;

/** Wrap `callback` so that any number of calls run it once, before the next paint. */
export function throttleToFrame(callback) {
  let frameId, timer;
  const runCallback = () => {
    cancelAnimationFrame(frameId);
    clearTimeout(timer);
    frameId = null;
    callback();
  };
  return () => {
    if (frameId) return;
    frameId = requestAnimationFrame(runCallback);
    timer = setTimeout(runCallback, HIDDEN_TAB_DELAY_MS); // A hidden tab gets no animation frames.
  };
}

/** Schedules `callback` with exponential backoff and jitter. */
export class RetryTimer {
  #callback;
  #failureCount = 0;
  #timer;

  constructor(callback) {
    this.#callback = callback;
  }

  schedule() {
    const delayMs = Math.min(MIN_RETRY_DELAY_MS * 2 ** this.#failureCount++, MAX_RETRY_DELAY_MS);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.#callback, delayMs * (0.75 + Math.random() / 4));
  }

  reset() {
    clearTimeout(this.#timer);
    this.#failureCount = 0;
  }
}

/** Wrap `callback` so that runs never overlap, and all calls during a run cause one further run. */
export function coalesceCalls(callback) {
  let isRunning = false;
  let isPending = false;
  return async () => {
    isPending = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isPending) {
        isPending = false;
        await callback();
      }
    } finally {
      isRunning = false;
    }
  };
}
