package sharedstore

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// recoverOnAStaleNode leaves only node 3, which was down while the last 100 records were written and uploaded.
func (s *site) recoverOnAStaleNode(beforeRecovery func(missed []string)) (dir string) {
	dir = s.TempDir()
	s.must(s.configure("remote-store=file://" + dir))
	s.create(3, shared+"retention.ms=-1")
	s.write(100)
	s.offloaded()
	known := s.files(dir)
	s.crash(3)
	s.write(100)
	s.offloaded()
	s.crash(1)
	s.crash(2)
	beforeRecovery(slices.DeleteFunc(s.files(dir), func(file string) bool { return slices.Contains(known, file) }))
	s.recover(3)
	for _, gone := range []int32{1, 2} {
		await.Eventually(s, "a lost node to be removed", func() bool {
			_, err := s.ebb.RemoveNode(s.ctx, gone, true)
			return err == nil
		})
	}
	s.set("min.insync.replicas=1")
	return dir
}

func (s *site) files(dir string) []string {
	files, err := filepath.Glob(dir + "/*/*/0/0*")
	s.must(err)
	return files
}

func (s *site) missedUploads() {
	var mark string
	s.recoverOnAStaleNode(func(missed []string) {
		mark = filepath.Join(missed[0], "../../../mark")
		s.must(os.Rename(mark, mark+".away"))
	})
	// While the store does not work, the leader cannot know where the log ends.
	await.Eventually(s, "a leader", func() bool { return s.partition().Leader == 3 })
	await.Eventually(s, "a read beyond its disk to be put off", func() bool {
		err := s.fetch(150)
		if !kerr.IsRetriable(err) {
			s.Fatalf("the read gets: %v", err)
		}
		return errors.Is(err, kerr.OffsetNotAvailable)
	})
	s.must(os.Rename(mark+".away", mark))
	s.write(10)
	s.read(0)
}

func (s *site) setAside() bool {
	status, err := s.ebb.Status(s.ctx)
	return err == nil && slices.ContainsFunc(status.Problems, func(p api.Problem) bool {
		return p.Code == api.SetAside && strings.Contains(p.Message, "shared store") && strings.Contains(p.Remedy, "ebb node discard 3")
	})
}

// Without the first of the missed uploads the others continue nothing, and new records take their offsets.
func (s *site) uploadsThatDoNotFit() {
	var stranded []string
	dir := s.recoverOnAStaleNode(func(missed []string) {
		was, _, _ := strings.Cut(filepath.Base(missed[0]), "-")
		for _, file := range missed {
			if strings.HasPrefix(filepath.Base(file), was) {
				s.must(os.Remove(file))
			} else {
				stranded = append(stranded, file)
			}
		}
	})
	s.end = 100
	s.write(200)
	s.offloaded()
	await.Eventually(s, "the status to name the objects", s.setAside)
	left := func() int {
		return len(slices.DeleteFunc(s.files(dir), func(file string) bool { return !slices.Contains(stranded, file) }))
	}
	if left() != len(stranded) {
		s.Fatalf("%d of %d objects are left", left(), len(stranded))
	}
	_, err := s.ebb.Discard(s.ctx, 3)
	s.must(err)
	await.Eventually(s, "the objects to go", func() bool { return left() == 0 && !s.setAside() })
	s.read(0)
}

// The records are stamped an hour ago. Leaving the disk twice takes as long as a round of expiry.
func (s *site) oldTimestamps() {
	s.useS3()
	s.create(1, shared+"retention.ms=600000")
	s.write(100)
	s.offloaded()
	s.write(100)
	s.offloaded()
	s.read(0)
}
