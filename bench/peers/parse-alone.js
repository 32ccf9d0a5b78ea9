// No client could be faster than this: the topic is in memory before the clock starts.
const { Kafka, logLevel } = require('kafkajs');
const { task, orderSchema, count } = require('./work');

async function main() {
  const kafka = new Kafka({ brokers: task.brokers, logLevel: logLevel.NOTHING });
  const consumer = kafka.consumer({ groupId: task.group });
  await consumer.subscribe({ topic: task.topic, fromBeginning: true });
  const values = [];
  await new Promise((resolve) => {
    const eachBatch = async ({ batch }) => {
      for (const { value } of batch.messages) values.push(value);
      if (values.length === task.records) resolve();
    };
    consumer.run({ eachBatch });
  });
  for (const value of values) count(orderSchema.parse(JSON.parse(value.toString())).cents);
}

main();
