package broker

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

// A cluster that is founded by the older of these releases begins at level 1.
var (
	older = release.Release{Version: "older", MinLevel: 1, MaxLevel: 1}
	newer = release.Release{Version: "newer", MinLevel: 1, MaxLevel: 2}
)

// fleet is a cluster whose nodes change releases. Node 1 is the one that the others join.
type fleet struct {
	t        *testing.T
	security Security
	configs  map[int32]Config
	nodes    map[int32]*Node
}

// newFleet returns a cluster of level 1 with a node for each release.
func newFleet(t *testing.T, security Security, releases ...release.Release) *fleet {
	f := &fleet{t: t, security: security, configs: map[int32]Config{}, nodes: map[int32]*Node{}}
	f.run(1, older)
	for i, r := range releases {
		f.run(int32(i+1), r)
	}
	return f
}

func (f *fleet) config(id int32, r release.Release) Config {
	cfg, known := f.configs[id]
	if !known {
		cfg = quietConfig(f.t.TempDir())
		cfg.ID, cfg.Security, cfg.MaxDisk = id, f.security, 1<<30
		cfg.Listen, cfg.PeerListen = steadyAddress(f.t), steadyAddress(f.t)
		if id > 1 {
			cfg.Join = []string{f.configs[1].Listen}
		}
		f.configs[id] = cfg
	}
	cfg.release = r
	return cfg
}

// run starts a node with a release, and first closes it if it runs.
func (f *fleet) run(id int32, r release.Release) {
	if node := f.nodes[id]; node != nil {
		succeed(f.t, node.Close())
	}
	f.nodes[id] = startNode(f.t.Context(), f.t, f.config(id, r))
}

// crash returns once the cluster knows that the node is down.
func (f *fleet) crash(id int32) {
	succeed(f.t, f.nodes[id].Close())
	await.Eventually(f.t, "the node to be fenced", func() bool { return !stateOf(f.nodes[1]).Node(ids.Node(id)).Up })
}

func (f *fleet) admin(id int32) *client.Client { return newAdminClient(f.t, f.nodes[id].Addr()) }

// mustBeBlocked tries a finish at node 1, which is to be refused for exactly these reasons.
func (f *fleet) mustBeBlocked(reasons ...string) {
	f.t.Helper()
	got, err := f.admin(1).FinishUpgrade(f.t.Context(), false)
	begins := func(p api.Problem, reason string) bool { return strings.HasPrefix(p.Message, reason) }
	if !errors.Is(err, client.ErrRefused) || !slices.EqualFunc(got.Blockers, reasons, begins) {
		f.t.Fatalf("the finish: %+v, %v", got, err)
	}
	mustBeAt(f.t, 1, f.nodes[1])
}

// mustTurnAway starts a node with the older release, which is to fail.
func mustTurnAway(t *testing.T, cfg Config) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cfg.release = older
	node, err := Start(ctx, cfg)
	if err == nil {
		t.Fatal("the older release starts", node.Close())
	}
	if !strings.Contains(err.Error(), "after `ebb upgrade finish` there is no way back") {
		t.Errorf("the older release says: %v", err)
	}
}

func stateOf(node *Node) *metadata.State { return node.latest.Load().member.Quorum.State() }

func mustFinish(t *testing.T, admin *client.Client) {
	t.Helper()
	got, err := admin.FinishUpgrade(t.Context(), false)
	if err != nil || !got.Raised || got.Level != 2 || got.State != api.UpgradeFinished {
		t.Fatalf("the finish: %+v, %v", got, err)
	}
}

// formatsOf reads the two files by which an older release knows a directory that it must refuse.
func formatsOf(t *testing.T, disk vfs.FS, dir string) (identity, records release.Level) {
	t.Helper()
	read := func(name string) []byte {
		file, err := disk.Open(disk.PathJoin(dir, name))
		succeed(t, err)
		defer file.Close()
		text, err := io.ReadAll(file)
		succeed(t, err)
		return text
	}
	var id struct{ Format release.Level }
	succeed(t, json.Unmarshal(read("identity.json"), &id))
	_, err := fmt.Sscanf(string(read("records/FORMAT")), "ebb storage format %d", &records)
	succeed(t, err)
	return id.Format, records
}

// mustBeAt checks the level in each node's metadata and in its directory.
func mustBeAt(t *testing.T, want release.Level, nodes ...*Node) {
	t.Helper()
	for _, node := range nodes {
		n := node.latest.Load()
		identity, records := formatsOf(t, n.fs, n.cfg.DataDir)
		if level := stateOf(node).Level; level != want || identity != want || records != want {
			t.Errorf("node %d is at level %d, its identity at %d and its records at %d; want %d", node.ID(), level, identity, records, want)
		}
	}
}

func TestANewClusterStartsAtTheHighestLevel(t *testing.T) {
	t.Parallel()
	first := startNode(t.Context(), t, quietConfig(t.TempDir()))
	second := startNode(t.Context(), t, quietConfig(t.TempDir(), first.Addr()))
	mustBeAt(t, release.Highest, first, second)
	got, err := newAdminClient(t, second.Addr()).FinishUpgrade(t.Context(), false)
	if err != nil || got.Raised || got.State != api.UpgradeFinished {
		t.Errorf("a finish: %+v, %v", got, err)
	}
	mustTurnAway(t, quietConfig(t.TempDir(), first.Addr()))
}

func TestFormat1StaysAtItsLevelUntilTheFinishAndIsWholeAfterIt(t *testing.T) {
	t.Parallel()
	dir := unpack(t, "testdata/format-1.zip")
	for range 2 {
		o := openDirectory(t, dir)
		o.checkContents()
		got, err := o.admin.FinishUpgrade(o.ctx, true)
		if err != nil || got.State != api.UpgradeReady {
			t.Errorf("a dry run: %+v, %v", got, err)
		}
		mustBeAt(t, 1, o.node)
		succeed(t, o.node.Close())
	}
	o := openDirectory(t, dir)
	mustFinish(t, o.admin)
	mustBeAt(t, 2, o.node)
	o.checkContents()
	succeed(t, o.node.Close())

	o = openDirectory(t, dir)
	mustBeAt(t, 2, o.node)
	o.checkContents()
	o.checkProducer()
}

// inventory describes every file and directory under dir.
func inventory(t *testing.T, dir string) map[string]string {
	files, root := map[string]string{}, os.DirFS(dir)
	succeed(t, fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			files[path] = "a directory"
			return err
		}
		content, err := fs.ReadFile(root, path)
		files[path] = fmt.Sprintf("%x", sha256.Sum256(content))
		return err
	}))
	return files
}

func TestAnOlderReleaseRefusesAFinishedDirectoryAndChangesNothing(t *testing.T) {
	t.Parallel()
	dir := unpack(t, "testdata/format-1.zip")
	o := openDirectory(t, dir)
	mustFinish(t, o.admin)
	succeed(t, o.node.Close())
	before := inventory(t, dir)
	mustTurnAway(t, quietConfig(dir))
	if after := inventory(t, dir); !maps.Equal(before, after) {
		t.Errorf("the directory held\n%v\nand holds\n%v", before, after)
	}
}

func TestEveryNodeThatIsNotRemovedMustSupportTheLevel(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, older)
	f.mustBeBlocked("node 2 runs an ebb that does not support level 2")
	status, err := f.admin(2).WaitHealthy(t.Context(), 2, nil)
	if err != nil || !status.UpgradeUnfinished || status.Nodes[0].Version != "newer" || status.Nodes[1].Version != "older" {
		t.Errorf("the status: %+v, %v", status, err)
	}

	// What counts is the release that a node ran last.
	f.run(2, newer)
	f.run(2, older)
	f.crash(2)
	f.mustBeBlocked("node 2 is down")

	_, err = f.admin(1).RemoveNode(t.Context(), 2, false)
	succeed(t, err)
	mustFinish(t, f.admin(1))
}

func TestANodeThatMissesTheFinishAdoptsTheLevelAtItsStart(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, newer)
	f.crash(2)
	if got, err := f.admin(1).FinishUpgrade(t.Context(), false); err != nil || !got.Raised || !slices.Equal(got.Unconfirmed, []int32{2}) {
		t.Fatalf("the finish: %+v, %v", got, err)
	}
	mustTurnAway(t, f.config(2, older))
	f.run(2, newer)
	mustBeAt(t, 2, f.nodes[1], f.nodes[2])
}

func TestOfFinishesAtOnceOneRaisesTheLevelAndAllSucceed(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, newer, newer)
	var answers [3]api.Upgrade
	var failures [3]error
	var finishing sync.WaitGroup
	for i := range answers {
		admin := f.admin(int32(i + 1))
		finishing.Go(func() { answers[i], failures[i] = admin.FinishUpgrade(t.Context(), false) })
	}
	finishing.Wait()
	succeed(t, errors.Join(failures[:]...))
	mustBeAt(t, 2, f.nodes[1], f.nodes[2], f.nodes[3])
	raised := slices.DeleteFunc(slices.Clone(answers[:]), func(u api.Upgrade) bool { return !u.Raised })
	if len(raised) != 1 {
		t.Errorf("the answers are %+v", answers)
	}
}

func TestWithoutAQuorumTheStatusSaysSoAndNothingIsFinished(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, newer)
	succeed(t, f.nodes[1].Close())
	admin := f.admin(2)
	finished := make(chan error, 1)
	go func() {
		_, err := admin.FinishUpgrade(t.Context(), false)
		finished <- err
	}()
	got, err := admin.Upgrade(t.Context())
	if err != nil || got.State != api.UpgradeBlocked || len(got.Nodes) != 2 || got.Blockers[0].Code != api.NoQuorum {
		t.Errorf("the status: %+v, %v", got, err)
	}
	if err := <-finished; !errors.Is(err, client.ErrUnavailable) {
		t.Errorf("the finish: %v", err)
	}
	mustBeAt(t, 1, f.nodes[2])

	f.run(1, newer)
	mustFinish(t, admin)
}

func TestFeaturesOfLevel2NameTheFinishAndWorkAfterIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{}, newer, newer)
	ctx, admin, first := t.Context(), f.admin(1), f.nodes[1].latest.Load()
	propose := func(command metadata.Command) func() error {
		return func() error {
			_, err := first.member.Quorum.Propose(ctx, command)
			return err
		}
	}
	create := func(c metadata.CreateTopic) func() error {
		c.ID = ids.NewTopic()
		return propose(metadata.Command{CreateTopic: &c})
	}

	// Node 2 loses the only copy of a partition, so that there is a loss to accept.
	succeed(t, create(metadata.CreateTopic{Name: "lost", Assignment: []metadata.Nodes{{2}}})())
	f.crash(2)
	succeed(t, os.RemoveAll(f.configs[2].DataDir))
	f.run(2, newer)
	leader := func() ids.Node { return stateOf(f.nodes[1]).Topic("lost").Partitions[0].Leader }
	_, err := admin.Upgrade(ctx)
	if err != nil || leader() != ids.NoNode {
		t.Fatalf("node %d leads the partition, %v", leader(), err)
	}

	zstd := map[string]string{"compression.type": "zstd"}
	uses := map[string]func() error{
		"accepting a loss": func() error {
			_, err := admin.AcceptLoss(ctx, api.LossRequest{All: true})
			return err
		},
		"creating with a hint": func() error { return admin.CreateTopic(ctx, "packed", client.TopicOptions{Replicas: 1, Config: zstd}) },
		"setting a hint":       func() error { return admin.SetTopicSettings(ctx, "lost", zstd) },
		"a mark":               propose(metadata.Command{Mark: metadata.Marks{first.ledger.Disk(): first.ledger.Mark()}}),
		"a refused topic":      propose(metadata.Command{RefuseTopics: &metadata.RefuseTopics{Names: []string{"refused"}}}),
		"a decoy key":          propose(metadata.Command{SetDecoyKey: []byte("key")}),
		"a heritage":           create(metadata.CreateTopic{Name: "again", Factor: 1, Heritage: metadata.Heritage{Recreated: true}}),
	}
	for name, use := range uses {
		if err := use(); err == nil || !strings.Contains(err.Error(), "`ebb upgrade finish`") {
			t.Errorf("%s at level 1: %v", name, err)
		}
	}
	mustFinish(t, admin)
	for name, use := range uses {
		if err := use(); err != nil {
			t.Errorf("%s at level 2: %v", name, err)
		}
	}
	await.Eventually(t, "the partition to go on", func() bool { return leader() == 2 })
}

func TestTheDecoyKeyIsStoredAfterTheFinish(t *testing.T) {
	t.Parallel()
	f := newFleet(t, Security{ClusterSecret: "0123456789abcdef", AdminPassword: "password"}, newer)
	if stateOf(f.nodes[1]).DecoyKey != nil {
		t.Fatal("a cluster of level 1 has a decoy key")
	}
	admin, err := client.New(client.Config{Brokers: []string{f.nodes[1].Addr()}, User: "admin", Password: "password"})
	succeed(t, err)
	defer admin.Close()
	mustFinish(t, admin)
	await.Eventually(t, "the key, without a restart", func() bool { return stateOf(f.nodes[1]).DecoyKey != nil })
}
