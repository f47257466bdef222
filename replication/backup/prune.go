package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ebb/ebb/internal/ids"
)

// prune removes the backups that are unfinished or beyond Keep, and then the objects that no other needs.
func (t *taker) prune(ctx context.Context) (removed []int, _ error) {
	removed = []int{}
	all, err := slots(ctx, t.store)
	if err != nil {
		return removed, err
	}
	surplus := t.Keep > 0 && len(all) > t.Keep
	if !surplus && !slices.ContainsFunc(all, func(s slot) bool { return s.begun }) {
		return removed, nil
	}
	needed := map[string]bool{}
	kept := 0
	var unknown error
	for _, s := range all {
		wanted := t.Keep == 0 || kept < t.Keep
		if wanted {
			err := t.noteNeeded(ctx, s, needed)
			switch {
			case err == nil:
				kept++
				continue
			case !errors.Is(err, errUnfinished):
				unknown = err
				continue
			}
		}
		if err := t.lock.check(ctx); err != nil {
			return removed, err
		}
		if err := s.remove(ctx, t.store); err != nil {
			return removed, err
		}
		removed = append(removed, s.number)
	}
	slices.Sort(removed)
	if unknown != nil {
		t.Note(fmt.Sprintf("No object is deleted, since it is not known which are needed: %v.", unknown))
		return removed, ctx.Err()
	}
	return removed, t.sweep(ctx, needed)
}

// noteNeeded adds the keys of a backup's objects to a set.
func (t *taker) noteNeeded(ctx context.Context, s slot, needed map[string]bool) error {
	c, err := s.read(ctx, t.store)
	if err != nil {
		return err
	}
	for p := range c.Parts() {
		live, err := t.store.Live(ctx, p.partition())
		if err != nil {
			return damaged(ctx, s.number, err)
		}
		for _, o := range live {
			needed[p.ID.String()+"/"+o.Name] = true
		}
	}
	return nil
}

// sweep deletes the objects that are not needed. It looks only into the folders of topics.
func (t *taker) sweep(ctx context.Context, needed map[string]bool) error {
	folders, err := t.store.Files(ctx, "")
	if err != nil {
		return err
	}
	for _, f := range folders {
		name, isFolder := strings.CutSuffix(f.Name, "/")
		if !isFolder || new(ids.Topic).UnmarshalText([]byte(name)) != nil {
			continue
		}
		if _, err := t.sweepFolder(ctx, f.Name, needed); err != nil {
			return err
		}
	}
	return nil
}

// sweepFolder removes the folder too, and says so, if nothing is left in it.
func (t *taker) sweepFolder(ctx context.Context, folder string, needed map[string]bool) (gone bool, _ error) {
	files, err := t.store.Files(ctx, folder)
	if err != nil {
		return false, err
	}
	// The listing may have the objects of a backup that has taken over.
	if err := t.lock.check(ctx); err != nil {
		return false, err
	}
	left := len(files)
	for _, f := range files {
		var removed bool
		switch key := folder + f.Name; {
		case strings.HasSuffix(key, "/"):
			removed, err = t.sweepFolder(ctx, key, needed)
		case f.IsObject() && !needed[key]:
			removed, err = true, t.store.RemoveFile(ctx, key)
		}
		if err != nil {
			return false, err
		}
		if removed {
			left--
		}
	}
	if left > 0 {
		return false, nil
	}
	return true, t.store.RemoveFile(ctx, folder)
}
