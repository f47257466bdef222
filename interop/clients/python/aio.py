"""aiokafka. See clients_test.go."""
import asyncio
import logging
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener
from aiokafka.errors import KafkaError

role, brokers, topic, group = sys.argv[1:]
logging.basicConfig(level=logging.INFO)


async def send(producer, line):
    try:
        await producer.send_and_wait(topic, key=line, value=line)
    except KafkaError as error:
        print(f"error: {error!r} {line.decode()}", flush=True)


async def produce():
    async with AIOKafkaProducer(bootstrap_servers=brokers.split(",")) as producer, asyncio.TaskGroup() as sends:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            sends.create_task(send(producer, line.strip()))


class Listener(ConsumerRebalanceListener):
    def on_partitions_assigned(self, assigned):
        print("assigned", flush=True)

    def on_partitions_revoked(self, revoked):
        pass


async def consume():
    consumer = AIOKafkaConsumer(bootstrap_servers=brokers.split(","), group_id=group, auto_offset_reset="earliest")
    consumer.subscribe([topic], listener=Listener())
    async with consumer:
        async for message in consumer:
            print(message.value.decode(), flush=True)


asyncio.run({"produce": produce, "consume": consume}[role]())
