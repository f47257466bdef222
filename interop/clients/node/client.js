// kafkajs. See clients_test.go.
const { Kafka, Partitioners, logLevel } = require('kafkajs')

const [role, brokers, topic, groupId] = process.argv.slice(2)
const kafka = new Kafka({
  brokers: brokers.split(','),
  logLevel: logLevel.WARN,
  logCreator: () => ({ log }) => console.error(JSON.stringify(log)),
})

async function produce() {
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner })
  await producer.connect()
  // kafkajs does not batch by itself, so each send takes all the lines that have come in. They get
  // one key, and so one partition: when it retries a send to several, it skips the brokers that have
  // answered, and so silently drops the records of a partition whose leader has moved to one of them.
  let partial = ''
  for await (const chunk of process.stdin) {
    const lines = (partial + chunk).split('\n')
    partial = lines.pop()
    await producer.send({ topic, messages: lines.map((line) => ({ key: lines[0], value: line })) })
  }
  await producer.disconnect()
}

async function consume() {
  const consumer = kafka.consumer({ groupId, maxWaitTimeInMs: 500 })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachMessage: async ({ message }) => console.log(String(message.value)) })
}

const roles = { produce, consume }
roles[role]()
