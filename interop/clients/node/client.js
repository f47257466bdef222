// kafkajs. See clients_test.go.
const readline = require('readline')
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

async function subscribe(topic) {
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
  return consumer
}

async function consume() {
  const consumer = await subscribe(topic)
  await consumer.run({ eachMessage: async ({ message }) => console.log(String(message.value)) })
}

async function transact() {
  const verdicts = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]()
  const producer = kafka.producer({ transactionalId: topic, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  // Only a transaction makes kafkajs end what its predecessor has left, and that must come before the group's offset is read.
  const empty = await producer.transaction()
  await empty.abort()
  const consumer = await subscribe(`${topic}-orders`)
  // kafkajs would retry a handler that throws, though the producer is of no more use.
  const giveUp = (error) => {
    console.error(String(error))
    process.exit(1)
  }
  let done = -1
  const eachMessage = async (order) => {
    // When kafkajs joins again it does not wait for a pending offset, so it may get the one before its last commit.
    if (Number(order.message.offset) > done) {
      await carryOut(order, producer, verdicts).catch(giveUp)
      done = Number(order.message.offset)
    }
  }
  await consumer.run({ autoCommit: false, eachMessage })
}

async function carryOut(order, producer, verdicts) {
  const { offset, value } = order.message
  const transaction = await producer.transaction()
  const messages = String(value).split(' ').map((word) => ({ key: word, value: word }))
  for (const together of process.env.SEND_SINGLY ? messages.map((message) => [message]) : [messages]) {
    await transaction.send({ topic, messages: together })
  }
  const partitions = [{ partition: order.partition, offset: String(Number(offset) + 1) }]
  await transaction.sendOffsets({ consumerGroupId: groupId, topics: [{ topic: order.topic, partitions }] })
  console.log(`open ${offset}`)
  const verdict = await verdicts.next()
  if (verdict.value === 'commit') {
    await transaction.commit()
    console.log(`committed ${offset}`)
  } else {
    await transaction.abort()
  }
}

// kafkajs reads only committed records by default.
const roles = { produce, consume, 'consume-committed': consume, transact }
roles[role]()
