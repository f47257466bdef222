package chaos

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// A round's first backup lasts for a fault or two at backupRate. The later ones follow each other with a short rest.
const backupRate, backupRest = "8MiB/s", time.Second

// backups is `ebb backup`, run over and over through a round.
type backups struct {
	dir string
	// stop lets the backup that is under way end. finished and failures may be read afterwards.
	stop     func()
	finished int
	failures []string
}

// startBackups adds them to the round's load, unless the cluster's level is too low.
func (r *run) startBackups(ctx context.Context) {
	if r.mixed {
		return
	}
	b := &backups{dir: filepath.Join(r.cluster.Dir, "backups")}
	ctx, abort := context.WithCancel(ctx)
	resting, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for again := true; again; again = await.Pause(resting, backupRest) {
			if err := command(ctx, r.cluster, "backup", b.dir, "--rate", backupRate, "--keep", "2"); err != nil {
				b.failures = append(b.failures, err.Error())
			} else {
				b.finished++
			}
		}
	})
	b.stop = func() {
		stop()
		running.Wait()
	}
	r.load.backups = b
	r.load.closers = append(r.load.closers, b.stop, abort)
}

func command(ctx context.Context, c *testbed.Cluster, args ...string) error {
	result, err := c.Run(ctx, args...)
	if err == nil && result.Code != 0 {
		err = fmt.Errorf("ebb %s exits with %d: %s", args[0], result.Code, strings.TrimSpace(result.Stderr))
	}
	return err
}

// auditBackups restores the last backup to a lone node, and wants each of its committed records at the same offset in the
// cluster. A fault may fail a backup, but must not spoil one.
func (r *run) auditBackups(ctx context.Context) (err error) {
	b := r.load.backups
	if b == nil {
		return nil
	}
	b.stop()
	for _, failure := range b.failures {
		r.logf("%s", failure)
	}
	if b.finished == 0 {
		return errors.New("no backup was finished")
	}
	lone, err := testbed.Start(ctx, testbed.Options{Binary: r.Binary, Dir: r.Dir, Nodes: 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lone.Close()) }()
	if err := command(ctx, lone, "restore", b.dir, "-c", "remote.storage.enable=false"); err != nil {
		return err
	}
	records, err := r.compareRestored(ctx, lone, r.load.traffic.Topic.Name)
	if err != nil {
		return err
	}
	ofTransactions, err := r.compareRestored(ctx, lone, r.load.transactions.plain.Name)
	if err != nil {
		return err
	}
	r.logf("%d backups were finished and %d failed; the last has %d records as the cluster has them",
		b.finished, len(b.failures), records+ofTransactions)
	return os.RemoveAll(b.dir)
}

type position struct {
	partition int32
	offset    int64
}

func (r *run) compareRestored(ctx context.Context, lone *testbed.Cluster, topic string) (records int, _ error) {
	restored, err := committedRecords(ctx, lone, topic)
	if err != nil {
		return 0, err
	}
	original, err := committedRecords(ctx, r.cluster, topic)
	if err != nil {
		return 0, err
	}
	for at, sum := range restored {
		if was, there := original[at]; !there || was != sum {
			return 0, fmt.Errorf("the restored %s/%d has a record at offset %d that the cluster lacks", topic, at.partition, at.offset)
		}
	}
	return len(restored), nil
}

// committedRecords returns a checksum of each record below the high watermarks that is committed, or comes to be.
func committedRecords(ctx context.Context, c *testbed.Cluster, topic string) (map[position]uint32, error) {
	kafka, err := workload.NewClient(c, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	left := map[int32]int64{}
	err = await.Until(ctx, func() error {
		ends, err := kadm.NewClient(kafka).ListEndOffsets(ctx, topic)
		ends.Each(func(end kadm.ListedOffset) {
			if end.Offset > 0 {
				left[end.Partition] = end.Offset
			}
		})
		return errors.Join(err, ends.Error())
	})
	sums := map[position]uint32{}
	for err == nil && len(left) > 0 {
		fetches := kafka.PollFetches(ctx)
		err = fetches.Err()
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				sums[position{record.Partition, record.Offset}] = crc32.ChecksumIEEE(record.Value)
			}
			if record.Offset+1 >= left[record.Partition] {
				delete(left, record.Partition)
			}
		}
	}
	return sums, err
}
