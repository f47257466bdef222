import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Apache Kafka's own client. See clients_test.go. */
public class Client {
    public static void main(String[] args) {
        var config = new Properties();
        config.put("bootstrap.servers", args[1]);
        switch (args[0]) {
            case "produce" -> produce(config, args[2]);
            case "consume" -> consume(config, args[2], args[3]);
            case "transact" -> transact(config);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(Properties config, String topic) {
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line ->
                producer.send(new ProducerRecord<>(topic, line, line), (metadata, error) -> {
                    if (error != null) {
                        System.out.println("error: " + error + " " + line);
                    }
                }));
        }
    }

    static void consume(Properties config, String topic, String group) {
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic), new ConsumerRebalanceListener() {
                public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                    System.out.println("assigned");
                }

                public void onPartitionsRevoked(Collection<TopicPartition> partitions) {}
            });
            while (true) {
                consumer.poll(Duration.ofSeconds(1)).forEach(record -> System.out.println(record.value()));
            }
        }
    }

    static void transact(Properties config) {
        config.put("transactional.id", "ledger");
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
        }
    }
}
