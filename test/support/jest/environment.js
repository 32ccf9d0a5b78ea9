const { setTimeout: sleep } = require('node:timers/promises');
const { TestEnvironment } = require('jest-environment-node');

const WATCHED = ['TCPSocketWrap', 'TCPServerWrap', 'ProcessWrap'];

function countOf(kind) {
  return process.getActiveResourcesInfo().filter((resource) => resource === kind).length;
}

/** Fails a file that ends with more sockets, servers or child processes than it began with. */
module.exports = class LeftoverCheckingEnvironment extends TestEnvironment {
  #atStart = WATCHED.map((kind) => ({ kind, count: countOf(kind) }));

  async handleTestEvent(event, state) {
    if (event.name !== 'run_finish') return;
    const deadline = performance.now() + 10_000;
    while (this.#leftovers().length > 0 && performance.now() < deadline) await sleep(50);
    if (this.#leftovers().length === 0) return;
    state.unhandledErrors.push(new Error(`Left open: ${this.#leftovers().join(', ')}.`));
  }

  #leftovers() {
    return this.#atStart
      .filter(({ kind, count }) => countOf(kind) > count)
      .map(({ kind, count }) => `${countOf(kind) - count} ${kind}`);
  }
};
