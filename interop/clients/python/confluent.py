"""confluent-kafka (librdkafka). See clients_test.go."""
import sys

from confluent_kafka import Consumer, KafkaError, Producer

role, brokers, topic, group = sys.argv[1:]


def say(line):
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def background(error):
    say(f"disconnected: {error}" if error.code() == KafkaError._TRANSPORT else f"background error: {error}")


def produce():
    def delivered(error, message):
        if error:
            say(f"error: {error} {message.value().decode()}")

    producer = Producer({"bootstrap.servers": brokers, "error_cb": background})
    for line in sys.stdin:
        producer.poll(0)
        producer.produce(topic, key=line.strip(), value=line.strip(), callback=delivered)
    producer.flush()


def consume():
    def committed(error, partitions):
        error = error or next((partition.error for partition in partitions if partition.error), None)
        # _NO_OFFSET says only that there was nothing new to commit.
        if error and error.code() != KafkaError._NO_OFFSET:
            say(f"background error: commit: {error}")

    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "error_cb": background,
        "on_commit": committed,
    })
    consumer.subscribe([topic], on_assign=lambda *_: say("assigned"))
    while True:
        message = consumer.poll(1)
        if message is not None:
            say(f"error: {message.error()}" if message.error() else message.value().decode())


{"produce": produce, "consume": consume}[role]()
