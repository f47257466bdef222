// Package leftover looks after the data that a node has set aside because it is damaged or nothing accounts
// for it. It reports that data, and removes it when an operator says so. What must be set aside is for
// the storage engine, the metadata log and the replicas to say.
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

var (
	// inDataDir are the patterns of the directories that are set aside in the data directory.
	inDataDir = []string{"records.damaged-*", "metadata.set-aside-*"}
	// inRecords are the directories, within its own, in which the storage engine sets files aside.
	inRecords = []string{"damaged", "set-aside"}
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
	discard := fmt.Sprintf("once nothing is missing, remove it with `ebb node discard %d`", k.Node)
	k.reportFiles(discard)
	k.reportLogs(discard)
}

func (k *Keeper) reportFiles(remedy string) {
	const key = "set-aside files"
	directories, _ := k.directories() // A directory that cannot be read is looked at again in a moment.
	if len(directories) == 0 {
		k.Notices.Withdraw(key)
		return
	}
	var names []string
	for _, d := range directories {
		names = append(names, d.What)
	}
	cause := problem.Cause{Code: api.SetAside, Remedy: remedy}
	cause.Say("node %d has set %s aside, in %s", k.Node, size(directories), strings.Join(names, ", "))
	k.Notices.Post(key, problem.Notice{Cause: cause})
}

func (k *Keeper) reportLogs(discard string) {
	const key = "set-aside logs"
	strays := k.Replicas.Strays()
	if len(strays) == 0 {
		k.Notices.Withdraw(key)
		return
	}
	remedy := fmt.Sprintf("`ebb topic accept-loss TOPIC -p N --keep %d` serves such a copy in place of the others; or, %s", k.Node, discard)
	cause := problem.Cause{Code: api.SetAside, Remedy: remedy}
	cause.Say("node %d keeps %s of records that the metadata does not account for", k.Node, size(k.logs(strays)))
	// The notice is unhealthy because such a log may have acknowledged records that no replica serves.
	k.Notices.Post(key, problem.Notice{Cause: cause, Partitions: strays, Unhealthy: true})
}

func size(leftovers []api.Leftover) problem.Figure {
	var bytes int64
	for _, l := range leftovers {
		bytes += l.Bytes
	}
	return problem.Figure(units.Size(bytes))
}

// Discard removes all that is set aside, and returns what that was. A dry run only lists it.
func (k *Keeper) Discard(ctx context.Context, dryRun bool) ([]api.Leftover, error) {
	directories, err := k.directories()
	if err != nil {
		return nil, err
	}
	strays := k.Replicas.Strays()
	all := append([]api.Leftover{}, directories...) // It is never nil, so that JSON shows an empty list.
	all = append(all, k.logs(strays)...)
	objects := k.Replicas.Archiver().SetAside()
	if !dryRun {
		objects, err = k.Replicas.Archiver().Discard(ctx)
		if err != nil {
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

// empty removes a directory's files, and the directory too unless the storage engine may be using it.
func (k *Keeper) empty(dir string) error {
	if !slices.Contains(inRecords, k.FS.PathBase(dir)) {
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
	for _, name := range inRecords {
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
