package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ebb/ebb/bench/workload"
	"github.com/ebb/ebb/internal/await"
)

// StoreDown is the kind of fault in which the shared store fails for all nodes.
const StoreDown = "store-down"

func (r *run) store() string { return filepath.Join(r.cluster.Dir, "store") }

func (r *run) useStore(ctx context.Context) error {
	dir, err := filepath.Abs(r.store())
	err = errors.Join(err, os.Mkdir(dir, 0o750))
	if err == nil {
		_, err = r.cluster.Client().SetSettings(ctx, map[string]string{"remote-store": "file://" + dir})
	}
	return err
}

// topicSettings have records leave the disks within seconds, so that most faults meet an upload.
func (r *run) topicSettings() map[string]string {
	if !r.SharedStore {
		return nil
	}
	return map[string]string{"remote.storage.enable": "true", "segment.bytes": "1048576", "segment.ms": "1000", "local.retention.ms": "1000"}
}

func hideStore(_ context.Context, r *run, _ fault) (func() error, error) {
	away := r.store() + ".away"
	return func() error { return os.Rename(away, r.store()) }, os.Rename(r.store(), away)
}

// deleteTopic deletes a topic that has topicSettings. With a shared store, it fails if the topic never used that or does not leave it.
func (r *run) deleteTopic(ctx context.Context, topic *workload.Topic) error {
	if !r.SharedStore {
		return topic.Delete(ctx)
	}
	id, err := topic.ID(ctx)
	if err != nil {
		return err
	}
	uploaded, _ := filepath.Glob(filepath.Join(r.store(), "*", id.String(), "*", "*")) // The pattern is well formed.
	if len(uploaded) == 0 {
		return fmt.Errorf("nothing of %s was uploaded to the shared store", topic.Name)
	}
	r.logf("%d objects of %s were in the shared store", len(uploaded), topic.Name)
	if err := topic.Delete(ctx); err != nil {
		return err
	}
	// An upload that was under way may land later, and waits for a later sweep.
	return await.Until(ctx, func() error {
		for _, path := range uploaded {
			if _, err := os.Stat(path); err == nil {
				return fmt.Errorf("the deleted topic has left %s", path)
			}
		}
		return nil
	})
}
