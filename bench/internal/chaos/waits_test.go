package chaos

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// isFinal reports whether an error would end an await.Until.
func isFinal(err error) bool {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return !errors.Is(await.Until(ctx, func() error { return err }), context.Canceled)
}

func TestAWaitMustMoveOrBeNamed(t *testing.T) {
	down := api.Problem{Code: api.NodeDown, Message: "node 2 is down", Remedy: "start it"}
	leftovers := api.Problem{Code: api.SetAside, Message: "node 2 keeps 1 MiB", Remedy: "discard it"}
	for name, c := range map[string]struct {
		left     []int64
		problems []api.Problem
		fails    bool
	}{
		"moving":            {left: []int64{9, 8, 7, 6}},
		"named":             {left: []int64{9, 9, 9, 9}, problems: []api.Problem{down}},
		"stuck":             {left: []int64{9, 8, 8, 8}, fails: true},
		"starting over":     {left: []int64{9, 8, 9, 8}, fails: true},
		"beside leftovers":  {left: []int64{9, 9, 9, 9}, problems: []api.Problem{leftovers}, fails: true},
		"named to no avail": {left: []int64{9, 9, 9, 9}, problems: []api.Problem{{Code: api.NodeDown}}, fails: true},
	} {
		var w wait
		now, failed := time.Now(), false
		for _, left := range c.left {
			failed = failed || isFinal(w.look(now, left, c.problems, errors.New("not done")))
			now = now.Add(longestSilence * 2 / 3)
		}
		if failed != c.fails {
			t.Errorf("%s: failed is %v", name, failed)
		}
	}
}

func TestAStatusThatPassesExcusesNoPartition(t *testing.T) {
	if left := unwritten([]int64{5, 5, 5}, []int64{900, 5, 6}); left != 1 {
		t.Errorf("%d partitions count as unwritten, want 1", left)
	}
	full := []api.Problem{{Code: api.NoSpace, Message: "node 2 is full", Remedy: "free space"}}
	passing, silent, honest := api.Status{Healthy: true, Problems: full}, api.Status{}, api.Status{Problems: full}
	if admitsTrouble(passing) || admitsTrouble(silent) || !admitsTrouble(honest) {
		t.Error("only a status that fails and gives a cause may excuse a partition")
	}
}

func TestTheLogOfANodeThatLacksAResource(t *testing.T) {
	n := &testbed.Node{LogPath: filepath.Join(t.TempDir(), "log")}
	r := &run{cramped: n, starved: true}
	logs := func(text string) {
		if err := os.WriteFile(n.LogPath, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	logs("ebb: write: no space left on device\n")
	check, err := watchLog(n)
	if err != nil {
		t.Fatal(err)
	}
	if check() != nil || !r.mayExit(n) {
		t.Error("an exit with the cause is not accepted")
	}
	logs("panic: write: no space left on device\n\ngoroutine 1 [running]:\nmain.main()\n\tmain.go:1\n")
	if r.mayExit(n) {
		t.Error("a panic is accepted")
	}
	logs(string(make([]byte, 2*mostLogged)))
	if check() == nil {
		t.Error("a flood is accepted")
	}
}
