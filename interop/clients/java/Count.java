import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/**
 * Count BROKERS INPUT OUTPUT STATE_DIR GUARANTEE: a Kafka Streams application that counts equal values,
 * through a repartition topic and a store with a changelog, and writes "value count".
 */
public class Count {
    public static void main(String[] args) {
        var config = new Properties();
        config.put("application.id", "count");
        config.put("bootstrap.servers", args[0]);
        config.put("state.dir", args[3]);
        config.put("processing.guarantee", args[4]);
        config.put("commit.interval.ms", "200");
        config.put("repartition.purge.interval.ms", "200");
        config.put("main.consumer.session.timeout.ms", "6000"); // Streams does not leave its group when it stops
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);

        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[1]).groupBy((key, value) -> value).count()
            .toStream().mapValues((value, count) -> value + " " + count).to(args[2]);
        var streams = new KafkaStreams(builder.build(), config);
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
