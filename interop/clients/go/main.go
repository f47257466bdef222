// Command go drives one of three Go clients: go LIBRARY ROLE BROKERS TOPIC GROUP.
// See clients_test.go.
package main

import (
	"bufio"
	"log"
	"os"
	"strings"
)

type job struct {
	brokers      []string
	topic, group string
	lines        *bufio.Scanner
}

func main() {
	log.SetFlags(0) // The test stamps each line itself.
	run := map[string]func(job) error{
		"franz-go produce": franzProduce, "franz-go consume": franzConsume,
		"sarama produce": saramaProduce, "sarama consume": saramaConsume,
		"kafka-go produce": kafkaGoProduce, "kafka-go consume": kafkaGoConsume,
	}[os.Args[1]+" "+os.Args[2]]
	if err := run(job{strings.Split(os.Args[3], ","), os.Args[4], os.Args[5], bufio.NewScanner(os.Stdin)}); err != nil {
		log.Fatal(err)
	}
}
