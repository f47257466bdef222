"""confluent-kafka (librdkafka). See clients_test.go."""
import os
import sys
import threading
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

role, brokers, topic, group = sys.argv[1:]


def say(line):
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def background(error):
    say(f"disconnected: {error}" if error.code() == KafkaError._TRANSPORT else f"background error: {error}")


def delivered(error, message):
    if error:
        say(f"error: {error} {message.value().decode()}")


def produce():
    producer = Producer({"bootstrap.servers": brokers, "error_cb": background})
    for line in sys.stdin:
        producer.poll(0)
        producer.produce(topic, key=line.strip(), value=line.strip(), callback=delivered)
    producer.flush()


def consume(protocol="classic"):
    def committed(error, partitions):
        error = error or next((partition.error for partition in partitions if partition.error), None)
        # _NO_OFFSET says only that there was nothing new to commit.
        if error and error.code() != KafkaError._NO_OFFSET:
            say(f"background error: commit: {error}")

    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "group.protocol": protocol,
        "error_cb": background,
        "on_commit": committed,
    })
    consumer.subscribe([topic], on_assign=lambda *_: say("assigned"))
    while True:
        message = consumer.poll(1)
        if message is not None:
            say(f"error: {message.error()}" if message.error() else message.value().decode())


def transact():
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": topic, "error_cb": background})
    producer.init_transactions()
    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "error_cb": background,
    })
    consumer.subscribe([topic + "-orders"])
    with closing(consumer):
        while True:
            order = consumer.poll(1)
            if order is not None:
                carry_out(order, producer, consumer)


def carry_out(order, producer, consumer):
    if order.error():
        raise KafkaException(order.error())
    producer.begin_transaction()
    for word in order.value().split():
        producer.produce(topic, key=word, value=word, callback=delivered)
    producer.flush()
    following = TopicPartition(order.topic(), order.partition(), order.offset() + 1)
    # This call ignores its timeout, and may never return if the group's coordinator has left the metadata.
    watchdog = threading.Timer(15, give_up, [consumer])
    watchdog.daemon = True
    watchdog.start()
    producer.send_offsets_to_transaction([following], consumer.consumer_group_metadata())
    watchdog.cancel()
    say(f"open {order.offset()}")
    if input() == "commit":
        producer.commit_transaction()
        say(f"committed {order.offset()}")
    else:
        producer.abort_transaction()


def give_up(consumer):
    consumer.close()
    print("send_offsets_to_transaction hangs", file=sys.stderr, flush=True)
    os._exit(1)


# librdkafka reads only committed records by default.
{
    "produce": produce, "consume": consume, "consume-committed": consume, "consume-848": lambda: consume("consumer"), "transact": transact,
}[role]()
