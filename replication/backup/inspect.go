package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/replication/tier"
)

// State says whether a backup's catalogue can be used.
type State string

// The states.
const (
	Finished   State = "finished"
	Unfinished State = "unfinished"
	Damaged    State = "damaged"
)

// Summary describes a backup. Of one that is not finished it has only the number and the state.
type Summary struct {
	Number  int       `json:"backup"`
	State   State     `json:"state"`
	Cluster string    `json:"cluster,omitempty"`
	Taken   time.Time `json:"taken,omitzero"`
	Topics  []string  `json:"topics"`
	Groups  int       `json:"groups"`
	Users   int       `json:"users"`
	// Bytes is the size of the records in its objects, which it may share with other backups.
	Bytes int64 `json:"bytes"`
}

func summarise(number int, c *Catalogue) Summary {
	s := Summary{Number: number, State: Finished, Cluster: c.Cluster, Taken: c.Taken, Topics: []string{}, Users: len(c.Users)}
	for _, t := range c.Topics {
		s.Topics = append(s.Topics, t.Name)
	}
	groups := map[string]bool{}
	for p := range c.Parts() {
		s.Bytes += p.bytes()
		for _, commit := range p.Commits {
			groups[string(commit.Group)] = true
		}
	}
	s.Groups = len(groups)
	return s
}

// List describes the backups in a place, the oldest first. It reads only their catalogues.
func List(ctx context.Context, from Place) ([]Summary, error) {
	store, err := from.openSource(ctx, "")
	if err != nil {
		return nil, err
	}
	defer store.Close()
	all, err := slots(ctx, store)
	if err != nil {
		return nil, err
	}
	list := []Summary{}
	for _, s := range slices.Backward(all) {
		c, err := s.read(ctx, store)
		switch {
		case err == nil:
			list = append(list, summarise(s.number, c))
		case errors.Is(err, errUnfinished):
			list = append(list, Summary{Number: s.number, State: Unfinished, Topics: []string{}})
		case errors.Is(err, ErrDamaged):
			list = append(list, Summary{Number: s.number, State: Damaged, Topics: []string{}})
		default:
			return nil, err
		}
	}
	return list, nil
}

// Verify reads all that a restore would, and holds it to its checksums. The number 0 stands for the newest finished backup.
func Verify(ctx context.Context, from Place, number int, note func(string)) (Summary, error) {
	store, err := from.openSource(ctx, "")
	if err != nil {
		return Summary{}, err
	}
	defer store.Close()
	b, err := open(ctx, store, number, nil, note)
	if err != nil {
		return Summary{}, err
	}
	if len(b.gaps) > 0 {
		return Summary{}, damaged(ctx, b.number, errors.New(strings.Join(b.gaps, "; ")))
	}
	pace := newPace(0, note)
	err = eachPart(ctx, b.Parts(), func(ctx context.Context, p Part) error {
		for at := p.Start; at < p.End; {
			s, err := b.read(ctx, p, at)
			if err == nil {
				err = pace.spend(ctx, len(s.Batches))
			}
			if err != nil {
				return err
			}
			at = s.Next
		}
		return nil
	})
	return summarise(b.number, b.Catalogue), err
}

// opened is a backup whose objects are all there.
type opened struct {
	*Catalogue
	number int
	store  *tier.Store
	// gaps name the records that a shared store lacks. They do not stop a restore, which may be the last resort.
	gaps []string
}

// open chooses a backup, and keeps only the named topics if any are named.
func open(ctx context.Context, store *tier.Store, number int, topics []string, note func(string)) (opened, error) {
	number, c, err := choose(ctx, store, number, note)
	if err != nil {
		return opened{}, err
	}
	for _, name := range topics {
		if !slices.ContainsFunc(c.Topics, func(t Topic) bool { return t.Name == name }) {
			return opened{}, refusef("backup %d has no topic %q; `ebb backup list` shows which has, and --backup chooses it", number, name)
		}
	}
	if len(topics) > 0 {
		c.Topics = slices.DeleteFunc(c.Topics, func(t Topic) bool { return !slices.Contains(topics, t.Name) })
	}
	b := opened{Catalogue: c, number: number, store: store}
	var mu sync.Mutex
	err = eachPart(ctx, c.Parts(), func(ctx context.Context, p Part) error {
		var gaps []string
		var err error
		if c.Shared {
			gaps, err = catchUp(ctx, store, p, note)
		}
		if err == nil {
			err = store.CheckPresent(ctx, p.partition())
		}
		if err != nil {
			return b.damaged(ctx, p, err)
		}
		mu.Lock()
		defer mu.Unlock()
		b.gaps = append(b.gaps, gaps...)
		return nil
	})
	slices.Sort(b.gaps)
	return b, err
}

// read returns a log's next stretch.
func (b *opened) read(ctx context.Context, p Part, from ids.Offset) (Stretch, error) {
	chunk, err := b.store.Block(ctx, p.partition(), from, p.End)
	if err == nil {
		err = chunk.Batches.Verify()
	}
	if err != nil {
		return Stretch{}, b.damaged(ctx, p, err)
	}
	return Stretch{From: from, Next: chunk.Next, Batches: chunk.Batches, Arrived: chunk.Arrived}, nil
}

// damaged does not blame the backup for a store that has stopped answering.
func (b *opened) damaged(ctx context.Context, p Part, cause error) error {
	if _, err := b.store.Files(ctx, tier.Catalogues); err != nil {
		return fmt.Errorf("cannot read backup %d: %w", b.number, err)
	}
	return damaged(ctx, b.number, fmt.Errorf("%s: %w", p, cause))
}
