"""A plain confluent-kafka consumer. It knows Muster only by three environment variables."""

import os
import signal
import time

from confluent_kafka import Consumer

idle_seconds = float(os.environ.get("IDLE_SECONDS", "30"))
stopping = False


def stop(_signal, _frame):
    global stopping
    stopping = True


signal.signal(signal.SIGTERM, stop)

consumer = Consumer(
    {
        "bootstrap.servers": os.environ["KAFKA_BROKERS"],
        "group.id": os.environ["MUSTER_GROUP"],
        "group.protocol": os.environ.get("GROUP_PROTOCOL", "classic"),
        "auto.offset.reset": "earliest",
        # Commit only what has been handled, and soon: Muster reads progress from the commits.
        "enable.auto.offset.store": False,
        "auto.commit.interval.ms": 500,
    }
)
last_active = time.monotonic()


def on_assign(_consumer, _partitions):
    global last_active
    last_active = time.monotonic()


consumer.subscribe(os.environ["MUSTER_TOPICS"].split(","), on_assign=on_assign)

while not stopping and time.monotonic() - last_active < idle_seconds:
    record = consumer.poll(0.2)
    if record is None:
        continue
    if record.error():
        print(f"error: {record.error()}", flush=True)
        continue
    print(f"shipped {(record.value() or b'').decode(errors='replace')}", flush=True)
    consumer.store_offsets(record)
    last_active = time.monotonic()

consumer.close()
