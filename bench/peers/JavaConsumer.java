import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Scanner;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

public class JavaConsumer {
  static final Map<String, Object> QUICK_GROUP = Map.of(
      "session.timeout.ms", 6000,
      "heartbeat.interval.ms", 500,
      "fetch.max.wait.ms", 100,
      "auto.commit.interval.ms", 100,
      "partition.assignment.strategy", CooperativeStickyAssignor.class.getName());
  static final Map<String, Object> LARGE_POLLS = Map.of(
      "max.poll.records", 10_000,
      "max.partition.fetch.bytes", 2 << 20,
      "receive.buffer.bytes", -1);

  public static void main(String[] args) throws Exception {
    if (System.getenv("BENCH_WORK").equals("follow")) follow();
    else drain();
  }

  static double now() {
    return System.nanoTime() / 1e6;
  }

  static void report(String event, String fields) {
    System.out.printf(Locale.ROOT, "{\"event\":\"%s\",\"at\":%.3f%s}%n", event, now(), fields);
  }

  static KafkaConsumer<byte[], byte[]> open(Map<String, Object> tuning) {
    var settings = new HashMap<String, Object>(Map.of(
        "bootstrap.servers", System.getenv("BENCH_BROKERS"),
        "group.id", System.getenv("BENCH_GROUP"),
        "auto.offset.reset", "earliest"));
    if ("1".equals(System.getenv("BENCH_TUNED"))) settings.putAll(tuning);
    return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  static void drain() {
    long expected = Long.parseLong(System.getenv("BENCH_RECORDS")), records = 0, bytes = 0;
    double first = 0;
    try (var consumer = open(LARGE_POLLS)) {
      consumer.subscribe(List.of(System.getenv("BENCH_TOPIC")));
      while (records < expected) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (records++ == 0) first = now();
          bytes += record.value().length;
        }
      }
      report("done", ",\"records\":" + records + ",\"bytes\":" + bytes + ",\"ms\":" + (now() - first));
    }
  }

  static void follow() throws Exception {
    var commands = new Scanner(System.in);
    try (var consumer = open(QUICK_GROUP)) {
      report("ready", "");
      commands.nextLine();
      var stop = new Thread(commands::nextLine);
      stop.start();
      consumer.subscribe(List.of(System.getenv("BENCH_TOPIC")));
      while (stop.isAlive()) {
        for (var record : consumer.poll(Duration.ofMillis(50))) {
          report("record", ",\"partition\":" + record.partition() + ",\"offset\":" + record.offset());
          if (new String(record.value()).equals("slow")) Thread.sleep(10_000);
        }
      }
    }
  }
}
