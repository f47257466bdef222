package tier

import (
	"context"
	"strings"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// probeLife is far longer than any probe takes.
const probeLife = time.Hour

// SweepTopics deletes all that is left of deleted topics, and of probes that were cut short.
func (s *Store) SweepTopics(ctx context.Context, deleted []ids.Topic, reached func(age time.Duration) time.Time) error {
	gone := map[string]bool{}
	for _, id := range deleted {
		gone[id.String()+"/"] = true
	}
	topics, err := s.bucket.list(ctx, s.cluster)
	if err != nil {
		return err
	}
	for _, topic := range topics {
		if !gone[topic.name] {
			continue
		}
		if err := s.removeAll(ctx, s.cluster+topic.name); err != nil {
			return err
		}
	}
	items, err := s.bucket.list(ctx, s.cluster+probes)
	if err != nil {
		return err
	}
	for _, probe := range items {
		began, ours := parseName(probe.name)
		if !ours || reached(probeLife).Sub(time.Unix(int64(began), 0)) < probeLife {
			continue
		}
		if err := s.bucket.remove(ctx, s.cluster+probes+probe.name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) removeAll(ctx context.Context, key string) error {
	if strings.HasSuffix(key, "/") {
		items, err := s.bucket.list(ctx, key)
		if err != nil {
			return err
		}
		for _, item := range items {
			if err := s.removeAll(ctx, key+item.name); err != nil {
				return err
			}
		}
	}
	return s.bucket.remove(ctx, key)
}

// Orphan is the objects of a partition that the metadata does not know, or does not know to have used the store.
type Orphan struct {
	// Folder is TOPIC-ID/PARTITION/.
	Folder string
	Names  []string
	Bytes  int64
}

// Tended returns the folders that their leaders or SweepTopics look after.
func Tended(state *metadata.State) func(folder string) bool {
	tended := map[string]bool{}
	for _, id := range state.Deleted {
		tended[id.String()+"/"] = true
	}
	for t, p := range state.Partitions() {
		if t.Config.Remote || p.Remote != nil {
			tended[p.ID.String()+"/"] = true
		}
	}
	return func(folder string) bool {
		topic, _, _ := strings.Cut(folder, "/")
		return tended[topic+"/"] || tended[folder]
	}
}

// Orphans finds the folders that are not tended.
func (s *Store) Orphans(ctx context.Context, tended func(folder string) bool) ([]Orphan, error) {
	topics, err := s.bucket.list(ctx, s.cluster)
	if err != nil {
		return nil, err
	}
	var orphans []Orphan
	for _, topic := range topics {
		if !strings.HasSuffix(topic.name, "/") || topic.name == probes || tended(topic.name) {
			continue
		}
		partitions, err := s.bucket.list(ctx, s.cluster+topic.name)
		if err != nil {
			return nil, err
		}
		for _, partition := range partitions {
			folder := topic.name + partition.name
			if !strings.HasSuffix(folder, "/") || tended(folder) {
				continue
			}
			orphan, err := s.orphan(ctx, folder)
			if err != nil {
				return nil, err
			}
			if len(orphan.Names) > 0 {
				orphans = append(orphans, orphan)
			}
		}
	}
	return orphans, nil
}

func (s *Store) orphan(ctx context.Context, folder string) (Orphan, error) {
	items, err := s.bucket.list(ctx, s.cluster+folder)
	orphan := Orphan{Folder: folder}
	for _, item := range items {
		if _, ours := parseName(item.name); ours {
			orphan.Names = append(orphan.Names, item.name)
			orphan.Bytes += item.size
		}
	}
	return orphan, err
}

// Discard deletes an orphan's objects, on an operator's word.
func (s *Store) Discard(ctx context.Context, o Orphan) error {
	for _, name := range o.Names {
		if err := s.bucket.remove(ctx, s.cluster+o.Folder+name); err != nil {
			return err
		}
	}
	return nil
}
