"""kafka-python. See clients_test.go."""
import logging
import sys

from kafka import KafkaConsumer, KafkaProducer

role, brokers, topic, group = sys.argv[1:]
logging.basicConfig(level=logging.WARNING)


def produce():
    producer = KafkaProducer(bootstrap_servers=brokers.split(","), acks="all")
    sent = [producer.send(topic, key=line.strip(), value=line.strip()) for line in sys.stdin.buffer]
    for future in sent:
        future.get()
    producer.close()


def consume():
    for message in KafkaConsumer(
        topic,
        bootstrap_servers=brokers.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=200,
    ):
        print(message.value.decode(), flush=True)


{"produce": produce, "consume": consume}[role]()
