const { task, orderSchema, report, count, time, follow, onCommand } = require('./work');

/** Holds every collector at its first record, so that they all start draining together. */
function gated() {
  let gate = new Promise((open) => onCommand('go', open)).then(() => (gate = undefined));
  return async (record) => {
    if (gate) await gate;
    count(record.value.length);
  };
}

const WORK = {
  drain: () => ({ handle: async (record) => count(record.value.length) }),
  'drain-gated': () => ({ handle: gated() }),
  'drain-batch': () => ({
    async handleBatch(records) {
      for (const record of records) count(record.value.length);
    },
  }),
  'drain-json': () => ({ schema: orderSchema, handle: async ({ value }) => count(value.cents) }),
  latency: () => ({ handle: async (record) => time(record.value) }),
  follow: () => ({
    ...(task.tuned && { failoverAfter: '2s' }),
    handle: ({ topic, partition, offset, value }, { collector }) =>
      follow(topic, partition, offset, value, collector),
  }),
  idle: () => ({ handle: async () => {} }),
};

const announce =
  (event) =>
  (partitions, { collector }) =>
    report(event, { member: collector, partitions: partitions.map(({ partition }) => partition) });

const options = {
  ...WORK[task.work](),
  onAssigned: announce('assigned'),
  onRevoked: announce('revoked'),
};
const topics = task.topic.split(',');

module.exports = {
  kafka: { brokers: task.brokers },
  temporal: { address: process.env.BENCH_TEMPORAL, taskQueue: process.env.BENCH_TASK_QUEUE },
  worker: { onStart: () => report('ready') },
  groups: Object.fromEntries(
    task.group
      .split(',')
      .map((group, i) => [group, { ...options, topics: [topics[i] ?? topics[0]] }]),
  ),
};
