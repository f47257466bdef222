package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// rig is a running trail, with a quorum of one and its node's log.
type rig struct {
	*Trail
	mu    sync.Mutex
	state *metadata.State
	log   bytes.Buffer
	// deaf makes the quorum apply commands and leave them unanswered.
	deaf bool
}

func (r *rig) State() *metadata.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.state
}

func (r *rig) Propose(_ context.Context, c metadata.Command) (result metadata.Result, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.state.Allow(c.Needs()); err != nil {
		panic(err)
	}
	r.state, result, err = r.state.Apply(r.state.Index+1, c)
	if r.deaf {
		err = errors.New("no answer")
	}
	return result, err
}

func (r *rig) setDeaf(deaf bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deaf = deaf
}

func withRig(t *testing.T, level release.Level, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{state: &metadata.State{Level: level}}
		r.Trail = New(1, r, slog.New(slog.NewTextHandler(&r.log, nil)))
		go r.Run(t.Context())
		test(t, r)
	})
}

func deletion(topic string) Event {
	return Event{Action: "delete topic", Subject: topic, Outcome: api.AuditDone}
}

func TestAFloodIsSummedUpAndPushesNoChangeOut(t *testing.T) {
	withRig(t, release.Highest, func(t *testing.T, r *rig) {
		const periods, each = 3, 5000
		r.RecordChanges(t.Context(), Source{User: "ann"}, deletion("orders"))
		for range periods {
			for i := range each {
				r.Record(Source{From: fmt.Sprint("192.0.2.", i%200)}, Denial("log in", fmt.Sprint(i), "wrong"))
			}
			time.Sleep(period + time.Second)
		}
		synctest.Wait()

		lines, counted := 0, 0
		for line := range strings.Lines(r.log.String()) {
			count := 1
			if _, sum, ok := strings.Cut(line, " count="); ok {
				_, _ = fmt.Sscan(sum, &count)
			}
			lines++
			counted += count
		}
		if most := 1 + periods*(50*(10+1)+1); lines > most || counted != 1+periods*each {
			t.Errorf("the log has %d lines for %d events, want at most %d for %d", lines, counted, most, 1+periods*each)
		}
		if kept := r.State().Audit; len(kept) != 501 || kept[0].Subject != "orders" {
			t.Errorf("the metadata has %d entries, and first %+v", len(kept), kept[0])
		}
	})
}

func TestARepeatedRefusalHasOneLineAndOneSum(t *testing.T) {
	withRig(t, release.Highest, func(t *testing.T, r *rig) {
		for range 8 {
			r.Record(Source{User: "ann", From: "192.0.2.1"}, Denial("Produce", "orders", "not allowed"))
		}
		r.SumUp()
		r.Flush(t.Context())
		if kept := r.State().Audit; len(kept) != 2 || kept[0].Count != 1 || kept[1].Count != 7 || kept[1].User != "ann" {
			t.Errorf("the log has:\n%s", &r.log)
		}
	})
}

func TestConsumersThatCommitDoNotHideAReset(t *testing.T) {
	withRig(t, release.Highest, func(t *testing.T, r *rig) {
		commit := func(user, group string, offset int) {
			r.Record(Source{User: user}, Event{Kind: metadata.EntryCommit, Subject: group, Detail: fmt.Sprint(offset), Outcome: api.AuditDone})
		}
		for i := range 10_000 {
			commit("app", fmt.Sprint(i%500), i)
		}
		commit("ann", "7", 0)
		r.Flush(t.Context())
		if kept := r.State().Audit; len(kept) != 201 || kept[200].User != "ann" {
			t.Errorf("there are %d entries, and the last is %+v", len(kept), kept[len(kept)-1])
		}
	})
}

func TestEveryChangeIsStoredOnceThoughAnswersAreLost(t *testing.T) {
	withRig(t, release.Highest, func(t *testing.T, r *rig) {
		r.setDeaf(true)
		began := time.Now()
		r.RecordChanges(t.Context(), Source{}, deletion("same"))
		if waited := time.Since(began); waited != storeFor {
			t.Errorf("the answer waited for %v", waited)
		}
		for range 250 {
			r.Record(Source{}, deletion("same"))
		}
		r.setDeaf(false)
		r.Flush(t.Context())
		if kept := len(r.State().Audit); kept != 251 {
			t.Errorf("the metadata has %d entries", kept)
		}
	})
}

func TestAtLevel1OnlyTheLogHasEntries(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.RecordChanges(t.Context(), Source{}, deletion("orders"))
		if len(r.State().Audit) > 0 || !strings.Contains(r.log.String(), `action="delete topic" subject=orders outcome=done`) {
			t.Errorf("the metadata has %v, and the log %s", r.State().Audit, &r.log)
		}
	})
}

func TestAClientsTextStaysOneShortLine(t *testing.T) {
	withRig(t, release.Highest, func(t *testing.T, r *rig) {
		e := deletion("x\nlevel=INFO msg=audit \x1b[2J\xff" + strings.Repeat("é", 5000))
		e.Reason = "cannot use s3://key:se/cret@bucket"
		r.RecordChanges(t.Context(), Source{Client: "a\r\nb"}, e)
		line := r.log.String()
		if strings.Count(line, "\n") != 1 || len(line) > 600 || strings.ContainsAny(line, "\x1b\r") || strings.Contains(line, "cret") {
			t.Errorf("the log has %q", line)
		}
	})
}
