package interop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// orderRecords is how many records a transaction writes. Their keys spread them over the partitions.
	orderRecords = 8
	// Of each so many orders, the last is aborted.
	orderCycle = 3
	noOrder    = -1
)

var transactionKinds = []kind{failed, background, disconnected, torn, exposed, lostSilently, storedTwice, unread, forgotten}

func aborts(order int) bool { return order%orderCycle == orderCycle-1 }

// orders is the ledger of a transactor. Order n has the records from n*orderRecords on. Each method takes the lock.
type orders struct {
	ledger

	mu sync.Mutex
	// open is the order whose transaction waits for its verdict.
	open int
	// holding withholds the verdict of the next order that follows an abort.
	holding bool
	opened  map[int]time.Time
	// commits counts how often the commit of each order was acknowledged.
	commits map[int]int
}

func newOrders() *orders {
	return &orders{open: noOrder, opened: map[int]time.Time{}, commits: map[int]int{}}
}

// place returns the text of a new order.
func (o *orders) place() string {
	words := make([]string, orderRecords)
	for i := range words {
		words[i] = strings.TrimSpace(o.give())
	}
	return strings.Join(words, " ")
}

func (o *orders) hear(who, line string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	word, number, _ := strings.Cut(line, " ")
	order, err := strconv.Atoi(number)
	switch {
	case err == nil && word == "open":
		o.open = order
		o.opened[order] = time.Now()
	case err == nil && word == "committed":
		o.commits[order]++
	}
	return o.ledger.hear(who, line)
}

// verdict returns the line that ends the open transaction, or nothing if that is not due.
func (o *orders) verdict() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	order := o.open
	if order == noOrder || o.withholds(order) {
		return ""
	}
	o.open = noOrder
	if aborts(order) {
		return "abort\n"
	}
	return "commit\n"
}

// withholds needs the lock.
func (o *orders) withholds(order int) bool { return o.holding && aborts(order-1) }

// abandon forgets the open transaction of a process that has exited.
func (o *orders) abandon() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open = noOrder
}

func (o *orders) setHolding(holding bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = holding
}

// held returns the order whose verdict is being withheld.
func (o *orders) held() (order int, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.open, o.withholds(o.open)
}

// latest returns the highest order whose commit was acknowledged.
func (o *orders) latest() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Max(append(slices.Collect(maps.Keys(o.commits)), noOrder))
}

// delivered counts the records of an order that the reader has printed.
func (o *orders) delivered(order int) int {
	n := 0
	for i := range orderRecords {
		n += min(o.deliveries(order*orderRecords+i), 1)
	}
	return n
}

// audit returns every fault, given the order that is held, the group's offset, and how many committed copies of each record the log has.
func (o *orders) audit(held int, offset int64, copies map[int]int) []fault {
	o.mu.Lock()
	defer o.mu.Unlock()
	faults := slices.DeleteFunc(o.noted(), func(f fault) bool { return !slices.Contains(transactionKinds, f.kind) })
	note := func(order int, k kind, format string, args ...any) {
		faults = append(faults, fault{o.opened[order], k, fmt.Sprintf("order %d: ", order) + fmt.Sprintf(format, args...)})
	}
	for order := range held + 1 {
		stored := make([]int, orderRecords)
		for i := range stored {
			stored[i] = copies[order*orderRecords+i]
		}
		least, most, delivered := slices.Min(stored), slices.Max(stored), o.delivered(order)
		switch {
		case aborts(order) || order == held:
			if most > 0 || delivered > 0 {
				note(order, exposed, "copies %v, %d delivered", stored, delivered)
			}
		case least != most:
			note(order, torn, "copies %v", stored)
		case most < max(o.commits[order], 1):
			note(order, lostSilently, "%d copies after %d commits", most, o.commits[order])
		case most > 1:
			note(order, storedTwice, "%d copies", most)
		case delivered < orderRecords:
			note(order, unread, "%d delivered", delivered)
		}
	}
	// The order before the held one was aborted, so it is where the group would go on.
	switch resumes := int64(held - 1); {
	case offset > resumes:
		note(held, exposed, "the group's offset is %d", offset)
	case offset < resumes:
		note(held, forgotten, "the group's offset is %d", offset)
	}
	return faults
}
