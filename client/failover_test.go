package client

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ebb/ebb/client/api"
)

// fakeNode serves the HTTP API from answer, and returns its address.
func fakeNode(t *testing.T, answer func(r *http.Request) (status int, doc any)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, doc := answer(r)
		if status == 0 {
			panic(http.ErrAbortHandler) // as a node that dies does
		}
		w.WriteHeader(status)
		if err := json.NewEncoder(w).Encode(doc); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func always(t *testing.T, status int, doc any) string {
	return fakeNode(t, func(*http.Request) (int, any) { return status, doc })
}

func dial(t *testing.T, brokers ...string) *Client {
	c, err := New(Config{Brokers: brokers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func TestAddresses(t *testing.T) {
	got, err := seedAddresses([]string{"a", " b:1 ", ":2", "[::1]:3"})
	if want := []string{"a:9092", "b:1", "127.0.0.1:2", "[::1]:3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"", "9092", "a:", "a:0", "a:65536", "a:b", "http://a:1", "a/b:1", "a:1,b:2", "::1"} {
		if _, err := New(Config{Brokers: []string{bad}}); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}

func TestFailsOverToANodeThatCanAnswer(t *testing.T) {
	dead, stranger := always(t, 0, nil), always(t, http.StatusNotFound, "not ebb")
	starting := always(t, http.StatusServiceUnavailable, api.Error{Message: "starting"})
	good := always(t, http.StatusOK, api.Job{State: api.JobRunning})
	if job, err := dial(t, dead, stranger, starting, good).Drain(t.Context(), 4, api.JobOptions{}); err != nil || job.State != api.JobRunning {
		t.Errorf("with a good node: %v, %v", job.State, err)
	}
	if _, err := dial(t, starting, dead).Drain(t.Context(), 4, api.JobOptions{}); !errors.Is(err, ErrUnavailable) {
		t.Errorf("with a starting node: %v", err)
	}
	_, err := dial(t, dead, stranger).Status(t.Context())
	if !errors.Is(err, ErrUnreachable) || !strings.Contains(err.Error(), dead) || !strings.Contains(err.Error(), stranger) {
		t.Errorf("with no node: %v", err)
	}
}

func TestRefusalCarriesItsJob(t *testing.T) {
	refused := api.Job{State: api.JobRefused, Blockers: []api.Problem{{Code: api.NoReceiver, Message: "too few nodes"}}}
	job, err := dial(t, always(t, http.StatusConflict, refused)).Drain(t.Context(), 4, api.JobOptions{})
	reasons, ok := errors.AsType[*api.Error](err)
	if !errors.Is(err, ErrRefused) || job.State != api.JobRefused || !ok || reasons.Problems[0].Code != api.NoReceiver {
		t.Errorf("got %+v, %v", job, err)
	}
}

func TestOnlyARefusedJobPassesForARefusal(t *testing.T) {
	refused := api.Job{State: api.JobRefused}
	jobs, err := dial(t, always(t, http.StatusConflict, []api.Job{refused})).DrainNodes(t.Context(), []int32{4}, api.JobOptions{})
	if !errors.Is(err, ErrRefused) || len(jobs) != 1 {
		t.Errorf("several jobs: %+v, %v", jobs, err)
	}
	job, err := dial(t, always(t, http.StatusConflict, api.Error{Message: "no"})).Drain(t.Context(), 4, api.JobOptions{})
	if !errors.Is(err, ErrRefused) || err.Error() != "no" || job.State != "" {
		t.Errorf("an error: %+v, %v", job, err)
	}
	stranger := dial(t, always(t, http.StatusConflict, map[string]string{"detail": "not ebb"}))
	if _, err := stranger.Drain(t.Context(), 4, api.JobOptions{}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("a stranger's answer to a drain: %v", err)
	}
	if _, err := stranger.RemoveNode(t.Context(), 4, false); !errors.Is(err, ErrUnreachable) {
		t.Errorf("a stranger's answer to a removal: %v", err)
	}
}

func TestWaitDrainOutlastsItsOnlyAddressAndTheQuorum(t *testing.T) {
	var otherAsked, seedAsked atomic.Int32
	other := fakeNode(t, func(*http.Request) (int, any) {
		switch otherAsked.Add(1) {
		case 1:
			return 0, nil
		case 2: // a node without a quorum may know nothing of the drain
			return http.StatusOK, api.Job{State: api.JobNone, Blockers: []api.Problem{{Code: api.NoQuorum}}}
		case 3:
			return http.StatusOK, api.Job{State: api.JobDone}
		}
		return http.StatusOK, api.Job{State: api.JobDone, SafeToStop: true}
	})
	seed := fakeNode(t, func(r *http.Request) (int, any) {
		switch {
		case r.URL.Path == "/v1/status":
			return http.StatusOK, api.Status{Nodes: []api.Node{{Address: other}}}
		case seedAsked.Add(1) == 1:
			return http.StatusOK, api.Job{State: api.JobRunning}
		}
		return 0, nil
	})
	var gaps int
	job, err := dial(t, seed).WaitDrain(t.Context(), 4, func(job api.Job) {
		if lacksQuorum(job.Blockers) {
			gaps++
		}
	})
	if err != nil || !job.SafeToStop || gaps != 2 {
		t.Errorf("got %+v, %v after %d gaps", job, err, gaps)
	}
}

func TestWaitDrainEndsWithoutAVerdict(t *testing.T) {
	for _, state := range []api.JobState{api.JobCancelled, api.JobNone} {
		if _, err := dial(t, always(t, http.StatusOK, api.Job{State: state})).WaitDrain(t.Context(), 4, nil); !errors.Is(err, ErrCancelled) {
			t.Errorf("%s: %v", state, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	job, err := dial(t, always(t, http.StatusOK, api.Job{State: api.JobPaused})).WaitDrain(ctx, 4, func(api.Job) { cancel() })
	if !errors.Is(err, context.Canceled) || job.State != api.JobPaused {
		t.Errorf("interrupted: %v, %v", job.State, err)
	}
}
