const { task, count } = require('./work');

// Installed outside the project by the benchmark, because it needs a newer Node than Muster does.
import(process.argv[2]).then(async ({ Consumer }) => {
  const consumer = new Consumer({
    bootstrapBrokers: task.brokers,
    clientId: 'bench',
    groupId: task.group,
    ...(task.tuned && { autocommit: 1000, maxBytes: 4 << 20, maxBytesPerPartition: 1 << 20 }),
  });
  const stream = await consumer.consume({ topics: [task.topic], mode: 'earliest' });
  if (task.work === 'drain-batch') stream.on('data', (message) => count(message.value.length));
  else for await (const message of stream) count(message.value.length);
});
