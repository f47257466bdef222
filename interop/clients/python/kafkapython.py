"""kafka-python. See clients_test.go."""
import logging
import sys
from contextlib import closing

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer
from kafka.errors import CoordinatorNotAvailableError

role, brokers, topic, group = sys.argv[1:]
logging.basicConfig(level=logging.INFO)


def say(line):
    """Writes a line in one piece, since callbacks run on another thread."""
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def produce():
    def failed(line, error):
        say(f"error: {error!r} {line.decode()}")

    producer = KafkaProducer(bootstrap_servers=brokers.split(","))
    for line in map(bytes.strip, sys.stdin.buffer):
        producer.send(topic, key=line, value=line).add_errback(failed, line)
    producer.flush()
    producer.close()


class Listener(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        say("assigned")

    def on_partitions_revoked(self, revoked):
        pass


def consume():
    def committed(_, outcome):
        if isinstance(outcome, CoordinatorNotAvailableError):  # It was not sent, since the coordinator was being looked up.
            say(f"disconnected: commit: {outcome!r}")
        elif isinstance(outcome, Exception):
            say(f"background error: commit: {outcome!r}")

    consumer = KafkaConsumer(
        bootstrap_servers=brokers.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        default_offset_commit_callback=committed,
    )
    with closing(consumer):
        consumer.subscribe([topic], listener=Listener())
        for message in consumer:
            say(message.value.decode())


{"produce": produce, "consume": consume}[role]()
