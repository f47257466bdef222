//go:build mixed

package mixed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ebb/ebb/bench/testbed"
	"github.com/ebb/ebb/e2e/e2etest"
	"github.com/ebb/ebb/internal/await"
)

// shopPassword is that of a user who may read and write the topic "shop", and no other.
const shopPassword = "only-for-the-shop"

// run runs a command of either release with some input. It fails unless that exits with code, and returns all that it printed.
func (s *scene) run(binary, input string, code int, args ...string) string {
	s.t.Helper()
	cmd := s.CommandOf(s.ctx, binary, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		s.must(fmt.Errorf("%s %q should exit with %d: %w\n%s", filepath.Base(binary), args, code, cmp.Or(err, errors.New("it succeeds")), output))
	}
	return string(output)
}

// says fails unless a command exits with code, and prints some words.
func (s *scene) says(binary string, code int, words string, args ...string) {
	s.t.Helper()
	output := s.run(binary, "", code, args...)
	if !strings.Contains(output, words) {
		s.must(fmt.Errorf("%s %q should say %q:\n%s", filepath.Base(binary), args, words, output))
	}
}

func (s *scene) shopPasswordFile() string { return filepath.Join(s.Dir, "shop.password") }

func (s *scene) addUser(binary string) {
	s.t.Helper()
	s.must(os.WriteFile(s.shopPasswordFile(), []byte(shopPassword), 0o600))
	s.run(binary, shopPassword, 0, "user", "create", "shop")
	s.run(binary, "", 0, "acl", "allow", "shop", "read,write", "--topic", "shop")
	s.run(binary, "", 0, "topic", "create", "shop", "-p", "1")
}

// tryCommands aims each command line at node 1 and at node 3.
func (s *scene) tryCommands(binaries ...string) {
	s.t.Helper()
	s.leadersAreBack()
	for _, binary := range binaries {
		s.tryCommandsAt(binary, s.Node(1))
		s.tryCommandsAt(binary, s.Node(3))
	}
}

// leadersAreBack waits until no leadership is left to move. The released `ebb group list` misses a group whose coordinator moves meanwhile.
func (s *scene) leadersAreBack() {
	s.t.Helper()
	s.must(await.Until(s.ctx, func() error {
		offsets, err := s.Client().Topic(s.ctx, "__consumer_offsets")
		for _, p := range offsets.Partitions {
			if p.Leader != p.Replicas[0] {
				return fmt.Errorf("partition %d of the groups' offsets is led by node %d, of %v", p.Partition, p.Leader, p.Replicas)
			}
		}
		return err
	}))
}

func (s *scene) tryCommandsAt(binary string, n *testbed.Node) {
	s.t.Helper()
	s.tries++
	name := fmt.Sprint("try-", s.tries)
	at := func(args ...string) []string { return append(args, "-b", n.Address()) }
	asShop := func(args ...string) []string {
		return append(at(args...), "--user", "shop", "--password-file", s.shopPasswordFile())
	}
	s.says(binary, 0, s.Node(4).Address(), at("status", "--wait")...)
	s.says(binary, 0, s.Node(4).Address(), at("node", "list")...)
	s.says(binary, 0, "readers", at("group", "list")...)
	s.says(binary, 0, "orders", at("group", "describe", "readers")...)
	s.says(binary, 0, "remote-store", at("config", "list")...)
	s.says(binary, 0, "shop", at("acl", "list")...)
	s.run(binary, "", 0, at("drain", "4", "--dry-run")...)

	s.run(binary, "", 0, at("topic", "create", name, "-p", "2", "-c", "retention.ms=3600000")...)
	s.says(binary, 0, "3600000", at("topic", "describe", name)...)
	s.run(binary, name, 0, asShop("produce", "shop")...)
	s.says(binary, 0, name, asShop("consume", "shop", "-e")...)
	s.says(binary, 1, "TOPIC_AUTHORIZATION_FAILED", asShop("consume", name, "-e")...)
	s.run(binary, "", 0, at("topic", "delete", name)...)
}

// finishIsRefusedFor fails unless a finish exits 3 at every node that runs, and names just these nodes.
func (s *scene) finishIsRefusedFor(outdated ...int32) {
	s.t.Helper()
	for _, address := range s.Addresses() {
		output := s.run(e2etest.Binary(), "", 3, "upgrade", "finish", "-b", address)
		for _, n := range s.Nodes() {
			named := strings.Contains(output, fmt.Sprintf("node %d ", n.ID))
			if named != slices.Contains(outdated, n.ID) {
				s.must(fmt.Errorf("the finish at %s should be refused for nodes %v:\n%s", address, outdated, output))
			}
		}
	}
}

func (s *scene) upgradeIsUnfinished() {
	s.t.Helper()
	for _, address := range s.Addresses() {
		s.says(e2etest.Binary(), 0, "ebb upgrade status", "status", "--wait", "-b", address)
		s.says(e2etest.Binary(), 0, `"level":1`, "upgrade", "status", "--json", "-b", address)
		s.says(e2etest.Binary(), 3, "ebb upgrade finish", "topic", "accept-loss", "--all", "-b", address)
	}
}

func (s *scene) upgradeIsFinished() {
	s.t.Helper()
	for _, address := range s.Addresses() {
		s.says(e2etest.Binary(), 0, `"state":"finished"`, "upgrade", "finish", "--json", "-b", address)
		s.says(e2etest.Binary(), 0, `"level":2`, "status", "--wait", "--json", "-b", address)
	}
}

func (s *scene) transactionsAreRefused() {
	s.t.Helper()
	for _, address := range s.Addresses() {
		s.says(e2etest.Binary(), 3, "cluster level 2", "produce", "shop", "--atomic", "-b", address)
		s.says(e2etest.Binary(), 3, "cluster level 2", "txn", "list", "-b", address)
	}
}

func (s *scene) transactionsAreServed() {
	s.t.Helper()
	for _, address := range s.Addresses() {
		s.run(e2etest.Binary(), "atomic at "+address, 0, "produce", "shop", "--atomic", "--transactional-id", "till", "-b", address)
		s.says(e2etest.Binary(), 0, "atomic at "+address, "consume", "shop", "-o", "-1", "-n", "1", "-b", address)
		s.says(e2etest.Binary(), 0, "Commit", "txn", "describe", "till", "-b", address)
	}
}

// releaseCannotJoin fails unless a new node of the release exits, and says why.
func (s *scene) releaseCannotJoin(released string) {
	s.t.Helper()
	n, err := s.NewNode()
	s.must(err)
	n.Binary = released
	s.must(n.CheckExits(s.ctx, "ebb upgrade finish"))
}
