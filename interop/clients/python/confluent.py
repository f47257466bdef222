"""confluent-kafka (librdkafka): idempotent, with the cooperative assignor. See clients_test.go."""
import sys

from confluent_kafka import Consumer, KafkaException, Producer

role, brokers, topic, group = sys.argv[1:]


def produce():
    def delivered(err, _):
        if err:
            sys.exit(f"not delivered: {err}")

    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
    for line in sys.stdin:
        producer.produce(topic, key=line.strip(), value=line.strip(), on_delivery=delivered)
        producer.poll(0)
    producer.flush()


def consume():
    def rebalanced(*_):
        print("rebalanced", flush=True)

    consumer = Consumer({
        "bootstrap.servers": brokers,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "auto.commit.interval.ms": 200,
        "partition.assignment.strategy": "cooperative-sticky",
    })
    consumer.subscribe([topic], on_assign=rebalanced, on_revoke=rebalanced)
    while True:
        message = consumer.poll(1)
        if message and message.error():
            raise KafkaException(message.error())
        if message:
            print(message.value().decode(), flush=True)


{"produce": produce, "consume": consume}[role]()
