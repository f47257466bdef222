package lifecycle

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
)

// The manual's commands run in its order, on a transaction that is open and one that hangs.
func TestATransactionHangsAfterAnAcceptedLossUntilItIsAborted(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	s.topic("orders", 0, []int32{2, 3})
	s.topic("bills", 0, []int32{1})
	s.ebb(0, "topic alter orders -c min.insync.replicas=1")
	begin := func(topic, id string) (commit func() error) {
		writer := s.Command(s.ctx, "produce", topic, "--atomic", "--transactional-id", id, "--transaction-timeout", "15m")
		input, err := writer.StdinPipe()
		s.must(err)
		s.must(writer.Start())
		_, err = fmt.Fprintln(input, "in-a-transaction")
		s.must(err)
		s.ebb(0, "consume -n 1 --isolation uncommitted "+topic)
		return func() error {
			s.must(input.Close())
			return writer.Wait()
		}
	}

	// Node 3 has the record, and misses its marker.
	commit := begin("orders", "import")
	commitBills := begin("bills", "billing-1")
	s.Node(3).Kill()
	s.down(3)
	s.must(commit())
	// A new producer has the completion stored. Without that, the next coordinator would send the marker again.
	s.ebb(0, "produce orders --atomic --transactional-id import")
	s.Node(2).Kill()
	s.must(s.Node(3).Start(s.ctx))
	s.problem(api.OnlyCopyOffline)
	s.says(s.ebb(3, "txn list"), "Some may be missing")
	s.ebb(0, "topic accept-loss orders")
	var all api.Transactions
	s.until(func() (err error) {
		all, err = s.Client().Transactions(s.ctx)
		if err == nil && (all.Incomplete || len(all.Hanging) != 1 || len(all.Transactions) != 1) {
			return fmt.Errorf("want one that hangs and one that is open, got %+v", all)
		}
		return err
	})
	s.status("the oldest transaction", func(status api.Status) bool {
		return status.OldestTransaction != nil && status.OldestTransaction.Partition == "orders/0"
	})
	s.says(s.ebb(0, "txn list"), "These hang")
	s.says(s.ebb(0, "consume orders -e"), "ends early")
	hanging, open := all.Hanging[0].ProducerID, all.Transactions[0].ProducerID
	s.says(s.ebb(3, fmt.Sprint("txn abort --topic bills -p 0 --producer ", open)), "does not hang", `"billing-1"`)
	s.says(s.ebb(1, fmt.Sprint("txn abort --topic bills --producer ", hanging)), "no hanging transaction")

	page, err := os.ReadFile("../../docs/transactions.md")
	s.must(err)
	commands := regexp.MustCompile(`(?m)^ebb (txn [^#\n]+)`).FindAllStringSubmatch(string(page), -1)
	for _, command := range commands {
		s.ebb(0, strings.Replace(command[1], "--producer 17", fmt.Sprint("--producer ", hanging), 1))
	}
	s.status("no open transaction", func(status api.Status) bool { return status.OldestTransaction == nil })
	if commitBills() == nil {
		t.Error("the fenced producer has committed")
	}
	if read := s.ebb(0, "consume orders bills -e"); read != "" {
		t.Errorf("after the aborts, this is read: %s", read)
	}
}
