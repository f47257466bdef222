package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/bench/internal/tmpfs"
	"github.com/ebb/ebb/bench/testbed"
)

const (
	// diskSize is several times what a node holds. Only what it does hold takes memory.
	diskSize = 2 << 30
	// A crowded node may have fewFiles descriptors, and gets crowdSize connections.
	fewFiles, crowdSize = 512, 600
	// A node that lacks a resource may log this much while the fault lasts. More is a loop without a pause.
	mostLogged = 256 << 10
)

// errVictimDown means that a fault could not be inflicted, because another has ended its victim.
var errVictimDown = errors.New("the victim is down")

// mountDisk gives the cramped node a file system of its own. Where that fails, the run goes without the fault that needs it.
func (r *run) mountDisk() {
	isNoSpace := func(k kind) bool { return k.name == noSpace }
	if !slices.ContainsFunc(r.kinds, isNoSpace) {
		return
	}
	disk, err := tmpfs.Mount(diskSize)
	if err != nil {
		r.logf("skip %s: %v", noSpace, err)
		r.Skipped = map[string]error{noSpace: err}
		r.kinds = slices.DeleteFunc(r.kinds, isNoSpace)
		return
	}
	r.disk = disk
	r.cramped.Dir = filepath.Join(disk.Dir, filepath.Base(r.cramped.Dir))
}

// saveDisk copies the cramped node's directory beside the others, since its file system ends with the run.
func (r *run) saveDisk() error {
	if r.disk == nil {
		return nil
	}
	return os.CopyFS(filepath.Join(r.cluster.Dir, filepath.Base(r.cramped.Dir)), os.DirFS(r.cramped.Dir))
}

// fillFileSystem leaves the victim not a byte, and at times makes it start on what is left.
func fillFileSystem(_ context.Context, r *run, f fault) (func() error, error) {
	r.starved = true
	checkLog, err := watchLog(f.victim)
	err = errors.Join(err, r.disk.Fill())
	if f.coin(0) {
		f.victim.Kill()
		err = errors.Join(err, r.disk.Fill(), f.victim.Launch())
	}
	return func() error { return errors.Join(r.disk.Free(), checkLog()) }, err
}

// blamesSpace reports whether the end of a log gives a full disk as the cause of an exit. A panic ends in stacks instead.
func blamesSpace(tail string) bool { return strings.Contains(tail, "no space left on device") }

// crowdNode lowers the victim's limit on descriptors, and opens more connections than that.
func crowdNode(ctx context.Context, _ *run, f fault) (func() error, error) {
	if !f.victim.Running() {
		return nil, errVictimDown
	}
	checkLog, err := watchLog(f.victim)
	if err != nil {
		return nil, err
	}
	process := f.victim.Process()
	limit, err := process.LimitFiles(fewFiles)
	if err != nil {
		return nil, err
	}
	var crowd []net.Conn
	hello := new(kmsg.RequestFormatter).AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 1)
	for range crowdSize {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", f.victim.Address())
		if err != nil {
			continue // The node may turn a connection away, now or later.
		}
		crowd = append(crowd, conn)
		_, _ = conn.Write(hello)
	}
	return func() error {
		for _, conn := range crowd {
			conn.Close()
		}
		if !process.Running() {
			return fmt.Errorf("node %d exited for want of descriptors:\n%s", f.victim.ID, f.victim.LogTail(20))
		}
		_, err := process.LimitFiles(limit)
		return errors.Join(err, checkLog())
	}, nil
}

// watchLog returns a check that fails if the node has flooded its log since.
func watchLog(n *testbed.Node) (check func() error, err error) {
	before, err := os.Stat(n.LogPath)
	return func() error {
		after, err := os.Stat(n.LogPath)
		if err != nil {
			return err
		}
		if grown := after.Size() - before.Size(); grown > mostLogged {
			return fmt.Errorf("node %d logged %d KiB during the fault:\n%s", n.ID, grown>>10, n.LogTail(5))
		}
		return nil
	}, err
}
