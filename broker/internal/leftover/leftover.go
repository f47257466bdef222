// Package leftover reports the data that a node has set aside because nothing
// accounts for it, and removes that data when an operator says so. It decides
// nothing: the store, the metadata log and the replicas do the setting aside.
package leftover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/problem"
	"github.com/ebb/ebb/internal/units"
	"github.com/ebb/ebb/replication"
	"github.com/ebb/ebb/storage"
)

// lookEvery is how often the node looks for what has been set aside.
const lookEvery = 2 * time.Second

// The patterns of the directories that are set aside, in the data directory and in the store.
var (
	inDataDir = []string{"records.damaged-*", "metadata.set-aside-*"}
	inStore   = []string{"damaged", "set-aside"}
)

// Keeper looks after one node's leftovers.
type Keeper struct {
	Node     ids.Node
	FS       vfs.FS
	DataDir  string
	Storage  *storage.Engine
	Replicas *replication.Manager
	Notices  *problem.Notices
}

// Run keeps the node's notices up to date until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for {
		k.report()
		if !await.Pause(ctx, lookEvery) {
			return
		}
	}
}

func (k *Keeper) report() {
	const filesKey, logsKey = "set-aside files", "set-aside logs"
	discard := fmt.Sprintf("once nothing is missing, remove it with `ebb node discard %d`", k.Node)
	// A directory that cannot be read is looked at again in a moment.
	if directories, _ := k.directories(); len(directories) == 0 {
		k.Notices.Withdraw(filesKey)
	} else {
		var names []string
		for _, d := range directories {
			names = append(names, d.What)
		}
		what := fmt.Sprintf("node %d has set %s aside, in %s", k.Node, size(directories), strings.Join(names, ", "))
		k.Notices.Post(filesKey, problem.Notice{Cause: problem.Cause{Code: api.SetAside, What: what, Remedy: discard}})
	}
	if strays := k.Replicas.Strays(); len(strays) == 0 {
		k.Notices.Withdraw(logsKey)
	} else {
		what := fmt.Sprintf("node %d keeps %s of records that the metadata does not account for", k.Node, size(k.logs(strays)))
		remedy := fmt.Sprintf("`ebb topic accept-loss TOPIC -p N --keep %d` serves such a copy in place of the others; or, %s", k.Node, discard)
		// Such a log may have acknowledged records that no replica serves.
		cause := problem.Cause{Code: api.SetAside, What: what, Remedy: remedy}
		k.Notices.Post(logsKey, problem.Notice{Cause: cause, Partitions: strays, Unhealthy: true})
	}
}

func size(leftovers []api.Leftover) string {
	var bytes int64
	for _, l := range leftovers {
		bytes += l.Bytes
	}
	return units.Size(bytes)
}

// Discard removes all that is set aside, and returns what that was. A dry run only lists it.
func (k *Keeper) Discard(ctx context.Context, dryRun bool) ([]api.Leftover, error) {
	directories, err := k.directories()
	if err != nil {
		return nil, err
	}
	strays := k.Replicas.Strays()
	all := append(append([]api.Leftover{}, directories...), k.logs(strays)...)
	objects := k.Replicas.Archiver().SetAside()
	if !dryRun {
		if objects, err = k.Replicas.Archiver().Discard(ctx); err != nil {
			return nil, err
		}
	}
	if objects > 0 {
		all = append(all, api.Leftover{What: "objects in the shared store", Bytes: objects})
	}
	if dryRun {
		return all, nil
	}
	defer k.report()
	k.Replicas.Discard(strays)
	for _, d := range directories {
		if err := k.empty(d.What); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// empty removes a directory's files, and the directory too unless the store may be using it.
func (k *Keeper) empty(dir string) error {
	if !slices.Contains(inStore, k.FS.PathBase(dir)) {
		return k.FS.RemoveAll(dir)
	}
	names, err := k.FS.List(dir)
	for _, name := range names {
		err = errors.Join(err, k.FS.RemoveAll(k.FS.PathJoin(dir, name)))
	}
	return err
}

func (k *Keeper) logs(strays []ids.Partition) (found []api.Leftover) {
	state := k.Replicas.State()
	for _, id := range strays {
		found = append(found, api.Leftover{What: "the log of " + state.Name(id), Bytes: k.Storage.Bytes(id)})
	}
	return found
}

// directories lists those that are set aside and hold anything.
func (k *Keeper) directories() (found []api.Leftover, err error) {
	names, err := k.FS.List(k.DataDir)
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		matches := func(pattern string) bool {
			ok, _ := path.Match(pattern, name) // The patterns are well-formed.
			return ok
		}
		if slices.ContainsFunc(inDataDir, matches) {
			dirs = append(dirs, k.FS.PathJoin(k.DataDir, name))
		}
	}
	for _, name := range inStore {
		dirs = append(dirs, k.FS.PathJoin(k.DataDir, "records", name))
	}
	for _, dir := range dirs {
		bytes, err := k.bytesIn(dir)
		if err != nil {
			return nil, err
		}
		if bytes > 0 {
			found = append(found, api.Leftover{What: dir, Bytes: bytes})
		}
	}
	return found, nil
}

func (k *Keeper) bytesIn(name string) (int64, error) {
	info, err := k.FS.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	case !info.IsDir():
		return info.Size(), nil
	}
	children, err := k.FS.List(name)
	var total int64
	for _, child := range children {
		bytes, childErr := k.bytesIn(k.FS.PathJoin(name, child))
		total += bytes
		err = errors.Join(err, childErr)
	}
	return total, err
}
