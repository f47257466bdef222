package interop

import (
	"fmt"
	"strings"
	"testing"
)

func TestKcatCodecs(t *testing.T) {
	only(t, "codecs")
	c := newCluster(t, 3)
	var input strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&input, "key-%d:%s\n", i, strings.Repeat("ebb ", 100))
	}
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		c.createTopic(codec, 1)
		run(t, input.String(), kcat("-P", "-b", c.brokers, "-t", codec, "-K:", "-z", codec)...)
		if run(t, "", kcat("-C", "-b", c.brokers, "-t", codec, "-K:", "-e", "-X", "check.crcs=true")...) != input.String() {
			t.Errorf("%s: the records came back changed", codec)
		}
		// librdkafka sends uncompressed, without an error, if it doubts that the broker knows the codec.
		dirs, err := c.admin.DescribeAllLogDirs(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		stored, _ := dirs[1].LookupPartition(codec, 0)
		if compressed := stored.Size < int64(input.Len()/2); compressed != (codec != "none") {
			t.Errorf("%s: %d bytes take %d in the log", codec, input.Len(), stored.Size)
		}
	}
	matches(t, "kcat -L", run(t, "", kcat("-L", "-b", c.brokers)...),
		" 3 brokers:", "broker 2 at "+c.addrs[2], `topic "zstd" with 1 partitions`, `partition 0, leader \d, replicas: \d,\d,\d, isrs: \d,\d,\d`)
}

// TestStreams counts across a drain, and then again in an instance that has only the changelog to go by.
func TestStreams(t *testing.T) {
	only(t, "streams")
	c := newCluster(t, 4)
	c.createTopic("words", 4)
	c.createTopic("counts", 1)
	counts := start(t, kcat("-C", "-E", "-u", "-b", c.brokers, "-t", "counts")...)
	rounds := 0
	count := func(app *process) {
		t.Helper()
		rounds++
		run(t, strings.Repeat("ebb\nflow\nebb\n", 100), kcat("-P", "-b", c.brokers, "-t", "words", "-X", "sticky.partitioning.linger.ms=0")...)
		if err := eventually(func() error {
			latest := map[string]string{}
			for line := range strings.Lines(counts.stdout.String()) {
				word, n, _ := strings.Cut(strings.TrimSpace(line), " ")
				latest[word] = n
			}
			if latest["ebb"] != fmt.Sprint(200*rounds) || latest["flow"] != fmt.Sprint(100*rounds) {
				return fmt.Errorf("round %d: the counts are %v", rounds, latest)
			}
			return nil
		}); err != nil {
			t.Fatalf("%v\n%s", err, app.stderr.tail())
		}
	}

	first := start(t, java("Count", c.brokers, "words", "counts", t.TempDir(), "at_least_once")...)
	count(first)
	drained := c.coordinator("count")
	ebbOperator{c}.drain(drained)
	ebbOperator{c}.stop(drained)
	count(first)
	if _ = first.terminate(); first.running() { // a JVM that obeys SIGTERM exits with 143
		t.Fatalf("the application did not stop:\n%s", first.stderr.tail())
	}
	count(start(t, java("Count", c.brokers, "words", "counts", t.TempDir(), "at_least_once")...))
}
