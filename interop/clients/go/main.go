// Command go drives one of three Go clients: go LIBRARY ROLE BROKERS TOPIC GROUP.
// See clients_test.go.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"strings"
)

type job struct {
	brokers      []string
	topic, group string
	lines        *bufio.Scanner
	// committed has a consumer read only committed records.
	committed bool
	// kip848 has it use group.protocol=consumer.
	kip848 bool
}

// commits says that an order's transaction is open, and waits to be told how it is to end.
func (j job) commits(order int64) bool {
	fmt.Println("open", order)
	if !j.lines.Scan() {
		log.Fatal("the input has ended")
	}
	return j.lines.Text() == "commit"
}

func main() {
	log.SetFlags(0) // The test stamps each line itself.
	role, committed := strings.CutSuffix(os.Args[2], "-committed")
	role, kip848 := strings.CutSuffix(role, "-848")
	run := map[string]func(job) error{
		"franz-go produce": franzProduce, "franz-go consume": franzConsume, "franz-go transact": franzTransact,
		"sarama produce": saramaProduce, "sarama consume": saramaConsume, "sarama transact": saramaTransact,
		"kafka-go produce": kafkaGoProduce, "kafka-go consume": kafkaGoConsume,
	}[os.Args[1]+" "+role]
	if err := run(job{strings.Split(os.Args[3], ","), os.Args[4], os.Args[5], bufio.NewScanner(os.Stdin), committed, kip848}); err != nil {
		log.Fatal(err)
	}
}
