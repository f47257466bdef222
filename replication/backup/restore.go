package backup

import (
	"context"
	"fmt"

	"github.com/ebb/ebb/internal/ids"
)

// RestoreOptions are those of a restore.
type RestoreOptions struct {
	// Cluster is the id of the target.
	Cluster string
	// Number is that of the backup, or 0 for the newest that is finished.
	Number int
	// Topics, if there are any, are all that is restored.
	Topics []string
	// Override has settings that every topic gets in place of its own.
	Override map[string]string
	// Rate and Note are as in Options.
	Rate int64
	Note func(string)
}

// Restored describes what has been restored.
type Restored struct {
	Summary
	// Notes say what is not as it was. RestoreOptions.Note has heard them before the first record was written.
	Notes []string `json:"notes"`
}

// Restore builds topics, or a whole cluster, from a backup or a shared store. It only reads from the place.
// If it was cut short, it goes on where the logs end.
func Restore(ctx context.Context, from Place, target Target, options RestoreOptions) (Restored, error) {
	store, err := from.openSource(ctx, options.Cluster)
	if err != nil {
		return Restored{}, err
	}
	defer store.Close()
	b, err := open(ctx, store, options.Number, options.Topics, options.Note)
	if err != nil {
		return Restored{}, err
	}
	for _, gap := range b.gaps {
		options.Note(gap + ".")
	}
	whole := len(options.Topics) == 0
	begun, err := target.Begin(ctx, Begin{Origin: b.origin(), Catalogue: *b.Catalogue, Whole: whole, Override: options.Override})
	if err != nil {
		return Restored{}, err
	}
	if len(begun.Topics) != len(b.Topics) {
		return Restored{}, fmt.Errorf("the cluster has made %d topics of %d", len(begun.Topics), len(b.Topics))
	}
	for _, note := range begun.Notes {
		options.Note(note)
	}
	renamed := map[ids.Topic]ids.Topic{}
	for i, t := range b.Topics {
		renamed[t.ID] = begun.Topics[i]
	}
	pace := newPace(options.Rate, options.Note)
	err = eachPart(ctx, b.Parts(), func(ctx context.Context, p Part) error {
		return b.fill(ctx, target, p, ids.Partition{Topic: renamed[p.ID.Topic], Index: p.ID.Index}, pace)
	})
	if err == nil {
		err = target.Finish(ctx, begun.Topics)
	}
	if err != nil {
		return Restored{}, Halfway{err}
	}
	restored := Restored{Summary: summarise(b.number, b.Catalogue), Notes: append([]string{}, begun.Notes...)}
	if !whole || begun.WithoutUsers {
		restored.Users = 0
	}
	return restored, nil
}

// origin tells a restore from any other, so that only the same one goes on with half-restored topics.
func (b *opened) origin() string {
	origin := fmt.Sprintf("backup %d of cluster %s, taken %s", b.number, b.Cluster, b.Taken.Format("2006-01-02 15:04:05.000 MST"))
	if !b.Shared {
		return origin
	}
	// A store may get further uploads, whose offsets a restored log has already given to markers.
	var offsets ids.Offset
	for p := range b.Parts() {
		offsets += p.End
	}
	return fmt.Sprintf("%s, with %d offsets", origin, offsets)
}

// Halfway is the error of a restore that has left topics behind which clients cannot use.
type Halfway struct{ error }

func (h Halfway) Unwrap() error { return h.error }

// fill sends one log. The first request is empty, and finds out how far an earlier restore has come.
func (b *opened) fill(ctx context.Context, target Target, p Part, to ids.Partition, pace *pace) error {
	request := Append{Partition: to, Start: p.Start, End: p.End}
	for {
		reached, err := target.Append(ctx, request)
		if err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		if reached >= p.End {
			return nil
		}
		request.Stretch = Stretch{Next: p.End}
		if p.Start < p.End {
			request.Stretch, err = b.read(ctx, p, max(reached, p.Start))
		}
		if err == nil {
			err = pace.spend(ctx, len(request.Batches))
		}
		if err != nil {
			return err
		}
		request.From = reached // Up to the log's start, the first stretch is a gap.
	}
}
