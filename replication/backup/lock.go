package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication/tier"
)

const (
	locks = "lock/"
	// A lock is renewed every renewEvery. Once it is staleAfter old, by the store's clock, its holder counts as dead.
	renewEvery = 5 * time.Second
	staleAfter = 30 * time.Second
)

var errLockLost = errors.New("this backup stood still, and another has taken the destination over")

// lock keeps two backups out of one destination, where each would delete the objects that the other has yet to list.
// S3 cannot create a key exclusively, so each writes a file and then looks for others. Of two that begin together, both may give up.
type lock struct {
	store *tier.Store

	mu  sync.Mutex
	key string
}

func acquire(ctx context.Context, store *tier.Store) (*lock, error) {
	l := &lock{store: store}
	var err error
	l.key, err = l.write(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot write to the destination: %w", err)
	}
	// A holder that seemed dead may have renewed its lock just now, so only a listing without others will do.
	for alone := false; !alone; {
		alone, err = l.removeStale(ctx)
		if err != nil {
			l.release(ctx)
			return nil, err
		}
	}
	return l, nil
}

func (l *lock) write(ctx context.Context) (key string, err error) {
	key = locks + rand.Text()
	return key, l.store.WriteFile(ctx, key, []byte(key))
}

// removeStale reports whether there was no other lock, and refuses if one is alive. It is called before anything else has the lock.
func (l *lock) removeStale(ctx context.Context) (alone bool, _ error) {
	now, err := l.store.FileTime(ctx, l.key)
	if err != nil {
		return false, err
	}
	files, err := l.store.Files(ctx, locks)
	if err != nil {
		return false, err
	}
	alone = true
	for _, f := range files {
		if locks+f.Name == l.key {
			continue
		}
		alone = false
		written, err := l.store.FileTime(ctx, locks+f.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return false, err
		case now.Sub(written) < staleAfter:
			return false, refusef("another backup is being written to this destination; if it was killed, its lock lapses within %s",
				units.Duration(staleAfter))
		}
		if err := l.store.RemoveFile(ctx, locks+f.Name); err != nil {
			return false, err
		}
	}
	return alone, nil
}

// keep renews the lock until ctx ends. A failure does no harm by itself, since check comes before all that could.
func (l *lock) keep(ctx context.Context) { await.Every(ctx, renewEvery, func() { l.renew(ctx) }) }

// renew writes another file, since none is written twice. It takes the mutex.
func (l *lock) renew(ctx context.Context) {
	// A renewal that was cut short would leave a file behind.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), staleAfter)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	spare, err := l.write(ctx)
	if err == nil {
		_, err = l.store.FileTime(ctx, l.key)
	}
	if err == nil {
		l.key, spare = spare, l.key
	}
	_ = l.store.RemoveFile(ctx, spare) // If it stays, it goes stale.
}

// check fails if another backup has taken over. It takes the mutex.
func (l *lock) check(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.store.FileTime(ctx, l.key)
	if errors.Is(err, fs.ErrNotExist) {
		return errLockLost
	}
	return err
}

// release also works after an interrupt. It takes the mutex.
func (l *lock) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.store.RemoveFile(ctx, l.key) // If it stays, it goes stale.
}
