import java.util.ArrayList;
import java.util.Map;
import java.util.Random;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Fills a topic: brokers, topic, partitions, records, size in bytes or "json", codec. Prints the
 * sum that a reader of every record must reach: of the sizes, or of the orders' cents.
 */
public class Fill {
  static final String[] WORDS =
      "gift wrap leave at the door fragile ring twice second floor left keep cold no bag".split(" ");

  public static void main(String[] args) {
    int partitions = Integer.parseInt(args[2]), records = Integer.parseInt(args[3]);
    boolean json = args[4].equals("json");
    var random = new Random(1);
    var values = new byte[10_000][];
    for (int i = 0; i < values.length; i++) {
      values[i] = json ? order(random, i) : new byte[Integer.parseInt(args[4])];
      if (!json) random.nextBytes(values[i]);
    }
    Map<String, Object> settings = Map.of(
        "bootstrap.servers", args[0], "compression.type", args[5],
        "batch.size", 65_536, "linger.ms", 50, "buffer.memory", 128L << 20);
    long sum = 0;
    try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
      for (int i = 0; i < records; i++) {
        int pick = i % values.length;
        sum += json ? pick : values[pick].length;
        producer.send(new ProducerRecord<>(args[1], i / 100 % partitions, null, values[pick]));
      }
    }
    System.out.println(sum);
  }

  /** About 1 KB. */
  static byte[] order(Random random, int cents) {
    var items = new ArrayList<String>();
    for (int i = 0; i < 8; i++) {
      var note = new StringBuilder();
      while (note.length() < 70) note.append(WORDS[random.nextInt(WORDS.length)]).append(' ');
      items.add("{\"sku\":\"%08x\",\"quantity\":%d,\"note\":\"%s\"}"
          .formatted(random.nextInt(), 1 + random.nextInt(9), note));
    }
    return "{\"id\":\"%016x\",\"cents\":%d,\"paid\":true,\"items\":[%s]}"
        .formatted(random.nextLong(), cents, String.join(",", items)).getBytes();
  }
}
