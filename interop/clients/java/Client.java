import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Apache Kafka's own client. See clients_test.go. */
public class Client {
    public static void main(String[] args) throws IOException {
        var config = new Properties();
        config.put("bootstrap.servers", args[1]);
        switch (args[0]) {
            case "produce" -> produce(config, args[2]);
            case "consume" -> consume(config, args[2], args[3]);
            case "consume-committed" -> {
                config.put("isolation.level", "read_committed");
                consume(config, args[2], args[3]);
            }
            case "consume-848" -> {
                config.put("group.protocol", "consumer");
                consume(config, args[2], args[3]);
            }
            case "transact" -> transact(config, args[2], args[3]);
            default -> throw new IllegalArgumentException(args[0]);
        }
    }

    static void produce(Properties config, String topic) {
        try (var producer = new KafkaProducer<>(config, new StringSerializer(), new StringSerializer())) {
            new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> send(producer, topic, line));
        }
    }

    static void send(KafkaProducer<String, String> producer, String topic, String text) {
        producer.send(new ProducerRecord<>(topic, text, text), (metadata, error) -> {
            if (error != null) {
                System.out.println("error: " + error + " " + text);
            }
        });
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

    static void transact(Properties config, String topic, String group) throws IOException {
        var producing = new Properties();
        producing.putAll(config);
        producing.put("transactional.id", topic);
        config.put("group.id", group);
        config.put("auto.offset.reset", "earliest");
        config.put("enable.auto.commit", "false");
        var verdicts = new BufferedReader(new InputStreamReader(System.in));
        try (var producer = new KafkaProducer<>(producing, new StringSerializer(), new StringSerializer());
             var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new StringDeserializer())) {
            producer.initTransactions();
            consumer.subscribe(List.of(topic + "-orders"));
            while (true) {
                for (var order : consumer.poll(Duration.ofSeconds(1))) {
                    producer.beginTransaction();
                    for (var word : order.value().split(" ")) {
                        send(producer, topic, word);
                    }
                    producer.flush();
                    var next = Map.of(new TopicPartition(order.topic(), order.partition()), new OffsetAndMetadata(order.offset() + 1));
                    producer.sendOffsetsToTransaction(next, consumer.groupMetadata());
                    System.out.println("open " + order.offset());
                    if (verdicts.readLine().equals("commit")) {
                        producer.commitTransaction();
                        System.out.println("committed " + order.offset());
                    } else {
                        producer.abortTransaction();
                    }
                }
            }
        }
    }
}
