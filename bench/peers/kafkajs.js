const { Kafka, logLevel } = require('kafkajs');
const { task, orderSchema, report, count, time, follow, onCommand } = require('./work');

const QUICK_GROUP = { sessionTimeout: 6000, heartbeatInterval: 500 };
const LARGE_FETCHES = { maxBytesPerPartition: 4 << 20, maxBytes: 32 << 20 };

const WORK = {
  drain: { tuning: LARGE_FETCHES, eachMessage: async ({ message }) => count(message.value.length) },
  'drain-batch': {
    tuning: LARGE_FETCHES,
    async eachBatch({ batch }) {
      for (const message of batch.messages) count(message.value.length);
    },
  },
  'drain-json': {
    tuning: LARGE_FETCHES,
    eachMessage: async ({ message }) => count(orderSchema.parse(JSON.parse(message.value)).cents),
  },
  latency: {
    // A commit after every fetch would hold up the next one.
    commit: { autoCommitInterval: 1000 },
    eachMessage: async ({ message }) => time(message.value),
  },
  follow: {
    tuning: { ...QUICK_GROUP, maxWaitTimeInMs: 100 },
    eachMessage: ({ topic, partition, message }) =>
      follow(topic, partition, message.offset, message.value),
  },
  idle: { tuning: QUICK_GROUP, eachMessage: async () => {} },
};

const kafka = new Kafka({ brokers: task.brokers, logLevel: logLevel.NOTHING });

async function consume(groupId) {
  const { tuning, commit, ...handler } = WORK[task.work];
  const consumer = kafka.consumer({ groupId, ...(task.tuned && tuning) });
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    report('assigned', {
      member: payload.memberId,
      partitions: payload.memberAssignment[task.topic],
    });
  });
  await consumer.connect();
  await consumer.subscribe({ topic: task.topic, fromBeginning: true });
  await consumer.run({ ...handler, ...(task.tuned && commit) });
  return consumer;
}

if (task.work === 'follow') {
  let consumer;
  onCommand('join', () => (consumer = consume(task.group)));
  onCommand('stop', async () => (await consumer).disconnect());
  report('ready');
} else if (task.work === 'idle') {
  const groups = task.group.split(',');
  onCommand('join', () => groups.forEach(consume));
  report('ready');
} else {
  consume(task.group);
}
