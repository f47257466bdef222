package lifecycle

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/client/api"
)

func TestADefaultDeletesWhatItsDryRunSaidAndOutlastsACrash(t *testing.T) {
	s := start(t, testbed.Options{Nodes: 3})
	s.ebb(0, "config set remote-store=file://"+t.TempDir())
	s.everywhere(300)
	kept := s.topic("kept", 10, []int32{2})
	s.ebb(0, "topic alter kept -c retention.bytes=unlimited")
	uploaded := s.topic("uploaded", 0, []int32{3})
	s.ebb(0, "topic alter uploaded -c remote.storage.enable=true -c segment.bytes=16KiB -c segment.ms=1 -c local.retention.bytes=0")
	s.fill(uploaded, 100)
	s.until(func() error {
		page, err := s.Node(3).Get(s.ctx, "/v1/topics/uploaded/partitions")
		s.must(err)
		return lacks(page, `"bytes":0`)
	})

	var preview api.Preview
	s.must(json.Unmarshal([]byte(s.ebb(0, "config set default-retention.bytes=0 --dry-run --json")), &preview))
	if preview.Records != 400 || preview.Bytes < 400<<10 || preview.Bytes > 450<<10 || len(preview.Topics) != 2 {
		t.Errorf("the dry run says %+v", preview)
	}
	s.says(s.ebb(0, "config set default-retention.bytes=0 default-partitions=4 default-replicas=2"), "in 400 records, from 2 topics")
	s.until(func() error {
		for _, name := range []string{"orders", "uploaded"} {
			ranges, err := s.Client().Offsets(s.ctx, name)
			s.must(err)
			for _, r := range ranges {
				if r.Start != 100 {
					return fmt.Errorf("%s has %+v", name, r)
				}
			}
		}
		return nil
	})

	s.KillAll()
	for _, n := range s.Nodes() {
		s.must(n.Launch())
	}
	s.must(s.WaitHealthy(s.ctx))
	s.intact(kept)
	s.says(s.ebb(0, "topic create later"), "4 partitions, 2 replicas each")
	s.says(s.ebb(0, "topic describe later --json"), `{"key":"retention.bytes","value":"0","set":false,"inherited":true}`)
}
