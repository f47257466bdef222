// kafkajs. See clients_test.go.
const { Kafka } = require('kafkajs')

const [role, brokers, topic, groupId] = process.argv.slice(2)
const kafka = new Kafka({ brokers: brokers.split(',') })

async function produce() {
  const producer = kafka.producer()
  await producer.connect()
  // kafkajs does not batch by itself, so each send takes all the lines that have come in.
  let partial = ''
  for await (const chunk of process.stdin) {
    const lines = (partial + chunk).split('\n')
    partial = lines.pop()
    const messages = lines.map((line) => ({ key: line, value: line }))
    await producer.send({ topic, messages }).catch((error) => console.log(`error: ${error} ${lines.join(' ')}`))
  }
  await producer.disconnect()
}

async function consume() {
  const consumer = kafka.consumer({ groupId })
  consumer.on(consumer.events.GROUP_JOIN, () => console.log('assigned'))
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) {
      console.error(String(payload.error))
      process.exit(1)
    }
    console.log(`background error: ${payload.error}`)
  })
  await consumer.connect()
  await consumer.subscribe({ topic, fromBeginning: true })
  await consumer.run({ eachMessage: async ({ message }) => console.log(String(message.value)) })
}

const roles = { produce, consume }
roles[role]()
