"""kafka-python. See clients_test.go."""
import logging
import sys

from kafka import KafkaConsumer, KafkaProducer
from kafka.errors import KafkaConnectionError

role, brokers, topic, group = sys.argv[1:]
logging.basicConfig(level=logging.WARNING)


def produce():
    producer = KafkaProducer(bootstrap_servers=brokers.split(","), acks="all")
    sent = [producer.send(topic, key=line.strip(), value=line.strip()) for line in sys.stdin.buffer]
    for future in sent:
        future.get()
    producer.close()


def consume():
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=brokers.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=200,
    )
    while True:
        try:
            batches = consumer.poll(timeout_ms=1000)
        except KafkaConnectionError as error:
            # Its search for a coordinator lets this out if it dials a stopped node twice running.
            logging.warning("polling again after %s", error)
            continue
        for messages in batches.values():
            for message in messages:
                print(message.value.decode(), flush=True)


{"produce": produce, "consume": consume}[role]()
