import json
import os
import sys
import threading
import time

from confluent_kafka import Consumer

WORK = os.environ["BENCH_WORK"]
TUNED = os.environ.get("BENCH_TUNED") == "1"
QUICK_GROUP = {
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    "partition.assignment.strategy": "cooperative-sticky",
    "fetch.wait.max.ms": 100,
    "auto.commit.interval.ms": 100,
}
DEEP_QUEUE = {"fetch.queue.backoff.ms": 5, "queued.min.messages": 500_000, "check.crcs": True}


def report(event, **fields):
    print(json.dumps({"event": event, "at": time.monotonic() * 1000, **fields}), flush=True)


def subscribe(tuning):
    consumer = Consumer(
        {
            "bootstrap.servers": os.environ["BENCH_BROKERS"],
            "group.id": os.environ["BENCH_GROUP"],
            "auto.offset.reset": "earliest",
            **(tuning if TUNED else {}),
        }
    )
    consumer.subscribe([os.environ["BENCH_TOPIC"]])
    return consumer


def drain():
    consumer = subscribe(DEEP_QUEUE)
    expected, records, size, first = int(os.environ["BENCH_RECORDS"]), 0, 0, None
    while records < expected:
        batch = consumer.consume(min(1000, expected - records), 1)
        if batch and first is None:
            first = time.monotonic()
        for record in batch:
            size += len(record.value())
        records += len(batch)
    report("done", records=records, bytes=size, ms=(time.monotonic() - first) * 1000)
    consumer.close()


def follow():
    report("ready")
    sys.stdin.readline()
    stop = threading.Thread(target=sys.stdin.readline, daemon=True)
    stop.start()
    consumer = subscribe(QUICK_GROUP)
    while stop.is_alive():
        record = consumer.poll(0.05)
        if record is None or record.error():
            continue
        report("record", partition=record.partition(), offset=record.offset())
        if record.value() == b"slow":
            time.sleep(10)
    consumer.close()


follow() if WORK == "follow" else drain()
