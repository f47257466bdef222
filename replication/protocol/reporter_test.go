package protocol

import (
	"testing"
	"time"

	"github.com/ebb/ebb/internal/heartbeat"
	"github.com/ebb/ebb/internal/metadata"
)

func TestTroubleIsReportedThoughSizesStillHold(t *testing.T) {
	for name, trouble := range map[string]func(*stage){
		"damaged": func(s *stage) {
			s.log(2).damaged = true
			s.replica(2).Synced()
		},
		"forked": func(s *stage) { s.replica(2).fork() },
		"leaderless": func(s *stage) {
			all := []metadata.Fenced{{Process: s.process(1)}, {Process: s.process(2)}, {Process: s.process(3)}}
			s.commit(metadata.Command{Fence: &metadata.Fence{Nodes: all}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			reporter, now := NewReporter(s.nodes[2].Set), time.Unix(1, 0)
			troubles := func(r heartbeat.Report) int { return len(r.Unsound) + len(r.Logs) }
			if first := reporter.Report(now); troubles(first) != 0 || !reporter.soundUntil.After(now) {
				t.Fatalf("the first report is %+v, and holds until %v", first, reporter.soundUntil)
			}
			trouble(s)
			for range 2 {
				if report := reporter.Report(now); troubles(report) != 1 {
					t.Errorf("the report is %+v", report)
				}
			}
		})
	}
}
