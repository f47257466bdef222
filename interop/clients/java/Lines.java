import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE;
import static org.apache.kafka.connect.data.Schema.STRING_SCHEMA;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * Two connectors for Kafka Connect, of one task each. Source follows the "file" and writes its lines to the "topic", and Sink appends
 * values to its "file". Neither touches Kafka itself. Kafka's own pair was not to be had from Maven at this version.
 */
public class Lines {
    public static class Source extends SourceConnector {
        private Map<String, String> settings;

        @Override public void start(Map<String, String> settings) { this.settings = settings; }
        @Override public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) { return ExactlyOnceSupport.SUPPORTED; }
        @Override public Class<? extends Task> taskClass() { return Reader.class; }
        @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
        @Override public ConfigDef config() { return new ConfigDef(); }
        @Override public String version() { return "1"; }
        @Override public void stop() {}
    }

    /** Its offset is the number of lines that it has read. Each line is its own key, so that a transaction spans the partitions. */
    public static class Reader extends SourceTask {
        private Map<String, String> file;
        private String topic;
        private int read;

        @Override
        public void start(Map<String, String> settings) {
            file = Map.of("file", settings.get("file"));
            topic = settings.get("topic");
            var offset = context.offsetStorageReader().offset(file);
            read = offset == null ? 0 : ((Number) offset.get("read")).intValue();
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(50);
            String[] lines;
            try {
                lines = Files.readString(Path.of(file.get("file"))).split("\n", -1);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            var records = new ArrayList<SourceRecord>();
            while (read < lines.length - 1) { // What follows the last line ending is not a line yet.
                var line = lines[read];
                read++;
                records.add(new SourceRecord(file, Map.of("read", read), topic, STRING_SCHEMA, line, STRING_SCHEMA, line));
            }
            return records;
        }

        @Override public String version() { return "1"; }
        @Override public void stop() {}
    }

    public static class Sink extends SinkConnector {
        private Map<String, String> settings;

        @Override public void start(Map<String, String> settings) { this.settings = settings; }
        @Override public Class<? extends Task> taskClass() { return Writer.class; }
        @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(settings); }
        @Override public ConfigDef config() { return new ConfigDef(); }
        @Override public String version() { return "1"; }
        @Override public void stop() {}
    }

    public static class Writer extends SinkTask {
        private Path file;

        @Override public void start(Map<String, String> settings) { file = Path.of(settings.get("file")); }

        @Override
        public void put(Collection<SinkRecord> records) {
            try {
                Files.write(file, records.stream().map(r -> (String) r.value()).toList(), CREATE, APPEND);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        @Override public String version() { return "1"; }
        @Override public void stop() {}
    }
}
