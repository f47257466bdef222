package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/await"
	"github.com/ebb/ebb/internal/certtest"
)

const secret = "a secret of some length"

func withSecret(texts ...string) *Security { return NewSecurity(Credentials{Secrets: texts}) }

// prove plays one end's part with the one secret.
func prove(part func(net.Conn, []string, []byte) (string, error), socket net.Conn) error {
	_, err := part(socket, []string{secret}, nil)
	return err
}

func TestOnlyNodesWithTheSameSecretTalk(t *testing.T) {
	member := start(t, Config{Cluster: "c", Node: 1, Security: withSecret(secret)})
	friend := start(t, Config{Cluster: "c", Node: 2, Security: withSecret(secret)})
	friend.SetAddress(1, member.address)
	mustEcho(t, friend, 1, "hello")

	for name, security := range map[string]*Security{"another secret": withSecret(secret + "!"), "no secret": nil} {
		// A hello of another generation would make the member give up its metadata.
		stranger := start(t, Config{Cluster: "c", Generation: 7, Node: 3, Security: security})
		_, in := stranger.Identify(t.Context(), member.address)
		_, out := member.Identify(t.Context(), stranger.address)
		if in == nil || out == nil || security != nil && (!errors.Is(in, ErrUnproven) || !errors.Is(out, ErrUnproven)) {
			t.Errorf("with %s: dialling in gave %v, and out %v", name, in, out)
		}
	}
	if len(member.foreign) > 0 {
		t.Error("a stranger's hello was believed")
	}
}

type overheard struct {
	net.Conn
	said *bytes.Buffer
}

func (o overheard) Write(b []byte) (int, error) {
	o.said.Write(b)
	return o.Conn.Write(b)
}

func TestAProofHoldsNoSecretAndWorksOnce(t *testing.T) {
	var dialler, answerer bytes.Buffer
	a, b := net.Pipe()
	done := make(chan error)
	go func() { done <- prove(proveSecond, overheard{b, &answerer}) }()
	if err := errors.Join(prove(proveFirst, overheard{a, &dialler}), <-done); err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(dialler.Bytes(), []byte(secret)) || bytes.Contains(answerer.Bytes(), []byte(secret)) {
		t.Error("the secret was sent")
	}
	if err := prove(proveSecond, recording{from: &dialler}); !errors.Is(err, ErrUnproven) {
		t.Errorf("the dialler's proof, played again: %v", err)
	}
	if err := prove(proveFirst, recording{from: &answerer}); !errors.Is(err, ErrUnproven) {
		t.Errorf("the answerer's proof, played again: %v", err)
	}
}

type recording struct {
	net.Conn
	from io.Reader
}

func (r recording) Read(b []byte) (int, error) { return r.from.Read(b) }
func (recording) Write(b []byte) (int, error)  { return len(b), nil }

// talk reports whether each of two nodes can dial the other.
func talk(t *testing.T, a, b testNode) bool {
	t.Helper()
	_, there := a.Identify(t.Context(), b.address)
	_, back := b.Identify(t.Context(), a.address)
	if (there == nil) != (back == nil) {
		t.Errorf("only one can dial the other: %v, and back %v", there, back)
	}
	return there == nil && back == nil
}

func startBoth(t *testing.T, first, second *Security) (a, b testNode) {
	a, b = start(t, Config{Cluster: "c", Node: 1, Security: first}), start(t, Config{Cluster: "c", Node: 2, Security: second})
	a.SetAddress(2, b.address)
	return a, b
}

func TestOneSecretInCommonIsEnough(t *testing.T) {
	for _, c := range []struct {
		ours, theirs string
		want         bool
	}{{"a b", "a", true}, {"a b", "b", true}, {"a b", "b a", true}, {"a b", "c b", true}, {"a b", "c", false}, {"a b", "c d", false}} {
		a, b := startBoth(t, withSecret(strings.Fields(c.ours)...), withSecret(strings.Fields(c.theirs)...))
		if talk(t, a, b) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

// held is a connection on which the other end repeats all that it gets.
type held struct{ *Conn }

func hold(t *testing.T, from, to testNode) held {
	t.Helper()
	to.Handle(Copy, func(_ context.Context, c *Conn) {
		for {
			frame, err := c.Receive()
			if err != nil || c.Send(frame) != nil || c.Flush() != nil {
				return
			}
		}
	})
	c, err := from.Dial(t.Context(), to.self.Node, Copy)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return held{c}
}

func (h held) lives() bool {
	if h.Send([]byte("x")) != nil || h.Flush() != nil {
		return false
	}
	_, err := h.Receive()
	return err == nil
}

func TestAConnectionEndsWithWhatItWasProvedByAndNoSooner(t *testing.T) {
	oldCA, newCA := certtest.Authority(t, "old"), certtest.Authority(t, "new")
	oldCert, newCert := oldCA.Issue(t).TLS, newCA.Issue(t).TLS
	for name, steps := range map[string][3]Credentials{
		"a secret": {{Secrets: []string{"old"}}, {Secrets: []string{"old", "new"}}, {Secrets: []string{"new"}}},
		"an authority": {
			{Certificate: oldCert, Members: certtest.Pool(oldCA)},
			{Certificate: newCert, Members: certtest.Pool(oldCA, newCA)},
			{Certificate: newCert, Members: certtest.Pool(newCA)},
		},
	} {
		for withdrawer := range 2 {
			ends := []*Security{NewSecurity(steps[0]), NewSecurity(steps[0])}
			a, b := startBoth(t, ends[0], ends[1])
			old := hold(t, a, b)
			ends[0].Replace(steps[1])
			ends[1].Replace(steps[1])
			if !old.lives() {
				t.Errorf("%s: a connection ends when a new one is added", name)
			}
			ends[withdrawer].Replace(steps[2])
			if old.lives() {
				t.Errorf("%s: a connection outlives its withdrawal at end %d", name, withdrawer)
			}
			fresh := hold(t, a, b)
			ends[1-withdrawer].Replace(steps[2])
			if !fresh.lives() {
				t.Errorf("%s: a connection ends that was proved with the new one", name)
			}
			fresh.Close()
			await.Eventually(t, "closed connections to be forgotten", func() bool { return ends[0].count()+ends[1].count() == 0 })
		}
	}
}

func (s *Security) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.admitted)
}

func TestANodeInTransitionTalksToJustThoseWhoLackWhatItWaives(t *testing.T) {
	authority := certtest.Authority(t, "ca")
	cert, pool, secrets := authority.Issue(t).TLS, certtest.Pool(authority), []string{secret}
	open, encrypted := Credentials{}, Credentials{Certificate: cert, Roots: pool}
	plain, full := Credentials{Secrets: secrets}, Credentials{Secrets: secrets, Certificate: cert, Roots: pool}
	mutual, both := Credentials{Certificate: cert, Members: pool}, Credentials{Secrets: secrets, Certificate: cert, Members: pool}
	all := Demands{Proof: true, TLS: true}
	for i, c := range []struct {
		own          Credentials
		waived       Demands
		talks, shuns []Credentials
	}{
		{full, all, []Credentials{open, encrypted, plain, full}, []Credentials{{Secrets: []string{"another"}}}},
		{full, Demands{TLS: true}, []Credentials{plain, full}, []Credentials{open, encrypted}},
		{full, Demands{Proof: true}, []Credentials{encrypted, full}, []Credentials{open, plain}},
		{encrypted, Demands{TLS: true}, []Credentials{open, encrypted}, []Credentials{full}},
		{mutual, all, []Credentials{open, encrypted, mutual}, []Credentials{plain}},
		{both, Demands{TLS: true}, []Credentials{plain, both}, []Credentials{open, full, mutual}},
	} {
		for j, other := range slices.Concat(c.talks, c.shuns) {
			lenient := NewSecurity(c.own)
			lenient.Waive(c.waived, false)
			a, b := startBoth(t, lenient, NewSecurity(other))
			_, there := a.Identify(t.Context(), b.address)
			_, back := b.Identify(t.Context(), a.address)
			if want := j < len(c.talks); (there == nil && back == nil) != want {
				t.Errorf("case %d with node %d: %v, and back %v", i, j, there, back)
			}
		}
	}
}

func TestAWaryNodeClosesWhenItMeetsAClosedOne(t *testing.T) {
	wary := withSecret(secret)
	wary.Waive(Demands{Proof: true}, true)
	stranger, node := startBoth(t, nil, wary)
	early := hold(t, stranger, node)
	member := start(t, Config{Cluster: "c", Node: 3, Security: withSecret(secret)})
	if !talk(t, node, member) || wary.Waived().Any() || early.lives() || talk(t, stranger, node) {
		t.Errorf("it waives %+v, or still talks to a stranger", wary.Waived())
	}
}
