package broker

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

// saltProbe begins a SCRAM login as a user who does not exist, and keeps the salt of the challenge.
type saltProbe chan string

func (saltProbe) Name() string { return "SCRAM-SHA-256" }

func (p saltProbe) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	return p, []byte("n,,n=nobody,r=nonce"), nil
}

func (p saltProbe) Challenge(challenge []byte) (bool, []byte, error) {
	_, salt, _ := strings.Cut(string(challenge), ",")
	select {
	case p <- salt:
	default:
	}
	return false, nil, context.Canceled
}

func TestDecoySaltIsTheSameOnEveryNodeAndAfterARestart(t *testing.T) {
	t.Parallel()
	start := func(dir string, join ...string) *Node {
		cfg := quietConfig(dir, join...)
		cfg.Security = Security{ClusterSecret: "0123456789abcdef", AdminPassword: "password"}
		return startNode(t.Context(), t, cfg)
	}
	saltAt := func(node *Node) string {
		probe := make(saltProbe, 1)
		kafka, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()), kgo.SASL(probe))
		if err != nil {
			t.Fatal(err)
		}
		defer kafka.Close()
		if err := kafka.Ping(t.Context()); len(probe) == 0 {
			t.Fatalf("no challenge came: %v", err)
		}
		return <-probe
	}
	dir := t.TempDir()
	first := start(dir)
	want := saltAt(first)
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	first = start(dir)
	if restarted, second := saltAt(first), saltAt(start(t.TempDir(), first.Addr())); restarted != want || second != want {
		t.Errorf("%s became %s after a restart, and is %s on another node", want, restarted, second)
	}
	if saltAt(start(t.TempDir())) == want {
		t.Error("another cluster with the same secret and password has the same salt")
	}
}
