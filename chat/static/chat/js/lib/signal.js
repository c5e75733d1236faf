/** Create an event emitter, so that a module can publish an event without importing its listeners. */
export function createSignal() {
  const listeners = [];
  return {
    listen: (listener) => listeners.push(listener),
    emit: (...args) => listeners.forEach((listener) => listener(...args)),
  };
}
