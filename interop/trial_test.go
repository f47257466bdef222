package interop

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

const nodes = 4

// trial runs an application of each client on one cluster, all at once, and counts their faults.
// It leaves out those of the start, when the consumers are finding each other.
type trial struct {
	*cluster
	apps        []*application
	began       time.Time
	generations map[*application]int32 // when it began
}

// newTrial returns once every application is at work. The last node coordinates all their groups.
func newTrial(c *cluster, clients ...[]client) *trial {
	t := &trial{cluster: c, generations: map[*application]int32{}}
	for _, client := range chosen(c.t, slices.Concat(clients...)) {
		if _, err := c.admin.CreateTopic(c.t.Context(), partitions, 3, nil, client.name); err != nil {
			c.t.Fatalf("create the topic %s: %v", client.name, err)
		}
		t.apps = append(t.apps, newApplication(c, client, c.groupOn(nodes, client.name)))
	}
	t.each(func(a *application) {
		err := a.settle()
		if err == nil {
			err = a.advance()
		}
		if err != nil {
			c.t.Errorf("%s does not start: %v", a.name, err)
		}
	})
	if c.t.Failed() {
		c.t.FailNow()
	}
	records, err := c.read(offsetsTopic)
	if err != nil {
		c.t.Fatal(err)
	}
	for _, a := range t.apps {
		t.generations[a], _ = a.generation(records, 0)
		if t.generations[a] == 0 {
			c.t.Fatalf("%s shows no generation of %s, so rebalances cannot be counted", offsetsTopic, a.group)
		}
	}
	t.began = time.Now()
	return t
}

func (t *trial) each(do func(*application)) {
	var wg sync.WaitGroup
	for _, a := range t.apps {
		wg.Go(func() { do(a) })
	}
	wg.Wait()
}

// coordinatedBy returns the applications whose groups the node coordinates.
func (t *trial) coordinatedBy(id int32) []*application {
	return slices.DeleteFunc(slices.Clone(t.apps), func(a *application) bool { return t.coordinator(a.group) != id })
}

// advance waits until every application has produced, consumed and committed once more.
func (t *trial) advance() {
	t.announce("wait for every application to commit")
	t.each(func(a *application) {
		if err := a.advance(); err != nil {
			a.note(stalled, err.Error())
			a.restart()
		}
	})
}

// finish stops the producers, compares what they were given with what is stored and was read, and prints the report.
func (t *trial) finish() report {
	t.announce("stop the producers")
	results := make([]result, len(t.apps))
	t.each(func(a *application) {
		copies, err := a.finish()
		if err := cmp.Or(err, eventually(a.stable)); err != nil {
			a.note(stalled, err.Error())
		}
		results[slices.Index(t.apps, a)] = result{a.client, a.ledger.given(), a.ledger.audit(copies)}
	})
	records, err := t.read(offsetsTopic)
	if err != nil {
		t.t.Fatal(err)
	}
	for i, a := range t.apps {
		faults := slices.DeleteFunc(results[i].faults, func(f fault) bool { return f.at.Before(t.began) })
		_, rebalances := a.generation(records, t.generations[a])
		results[i].faults = append(faults, rebalances...)
	}
	return t.report(kinds, results)
}
