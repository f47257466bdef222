package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ebb/ebb/replication/tier"
)

// begunSuffix names the file that stands for a backup until its catalogue is durable.
const begunSuffix = ".begun"

// Refusal is an error that says no, as against one that says that something has failed.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

func refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

var (
	errUnfinished = errors.New("is unfinished: it was interrupted, or is still being written")
	// ErrDamaged is in the Refusal of a backup that cannot be read.
	ErrDamaged = errors.New("is damaged")
)

// damaged names the backup that cannot be read. An end of ctx says nothing against it.
func damaged(ctx context.Context, number int, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return refusef("backup %d %w: %w", number, ErrDamaged, cause)
}

// slot is what a store has of one backup's catalogue.
type slot struct {
	number int
	// file has no name until the catalogue is being written.
	file  tier.File
	begun bool
}

func catalogueKey(number int) string { return fmt.Sprintf("%s%010d", tier.Catalogues, number) }

// slots lists the backups, the newest first.
func slots(ctx context.Context, store *tier.Store) ([]slot, error) {
	files, err := store.Files(ctx, tier.Catalogues)
	var found []slot
	for _, f := range slices.Backward(files) {
		digits, begun := strings.CutSuffix(f.Name, begunSuffix)
		number, notOurs := strconv.Atoi(digits)
		if notOurs != nil || tier.Catalogues+digits != catalogueKey(number) {
			continue
		}
		if len(found) == 0 || found[len(found)-1].number != number {
			found = append(found, slot{number: number})
		}
		if last := &found[len(found)-1]; begun {
			last.begun = true
		} else {
			last.file = f
		}
	}
	return found, err
}

// read returns the catalogue, or a Refusal for one that is unfinished or damaged.
func (s slot) read(ctx context.Context, store *tier.Store) (*Catalogue, error) {
	stored, err := store.ReadFile(ctx, tier.Catalogues, s.file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the catalogue of backup %d: %w", s.number, err)
	}
	c, err := decode(stored)
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, errNewerFormat):
		return nil, fmt.Errorf("cannot read backup %d: %w", s.number, err)
	case s.begun:
		return nil, refusef("backup %d %w", s.number, errUnfinished)
	}
	return nil, damaged(ctx, s.number, err)
}

// remove deletes the catalogue first. The other way round, one that was cut short would pass for damaged.
func (s slot) remove(ctx context.Context, store *tier.Store) error {
	if err := store.RemoveFile(ctx, catalogueKey(s.number)); err != nil {
		return err
	}
	return store.RemoveFile(ctx, catalogueKey(s.number)+begunSuffix)
}

// reserve gives the next backup its number.
func reserve(ctx context.Context, store *tier.Store, earlier []slot) (number int, err error) {
	number = 1
	if len(earlier) > 0 {
		number = earlier[0].number + 1
	}
	return number, store.WriteFile(ctx, catalogueKey(number)+begunSuffix, []byte(begunSuffix))
}

// commit makes a backup count. All its objects must be durable.
func commit(ctx context.Context, store *tier.Store, number int, c *Catalogue) error {
	encoded, err := c.encode()
	if err != nil {
		return err
	}
	if err := store.WriteFile(ctx, catalogueKey(number), encoded); err != nil {
		return err
	}
	return store.RemoveFile(ctx, catalogueKey(number)+begunSuffix)
}

// choose returns the backup with a number, or with 0 the newest that is finished. It never passes over a damaged one.
func choose(ctx context.Context, store *tier.Store, number int, note func(string)) (int, *Catalogue, error) {
	all, err := slots(ctx, store)
	if err != nil {
		return 0, nil, err
	}
	for i, s := range all {
		if number != 0 && s.number != number {
			continue
		}
		c, err := s.read(ctx, store)
		mayPassOver := number == 0 && i+1 < len(all)
		if !mayPassOver || !errors.Is(err, errUnfinished) {
			return s.number, c, err
		}
		note(fmt.Sprintf("Passing over backup %d, which is unfinished.", s.number))
	}
	return 0, nil, refusef("there is no backup %d; `ebb backup list` shows what there is", number)
}
