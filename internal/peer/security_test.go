package peer

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
)

const secret = "a secret of some length"

func withSecret(text string) *Security { return NewSecurity(text, nil, nil, nil) }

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
	go func() { done <- withSecret(secret).proveSecond(overheard{b, &answerer}, nil) }()
	if err := errors.Join(withSecret(secret).proveFirst(overheard{a, &dialler}, nil), <-done); err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(dialler.Bytes(), []byte(secret)) || bytes.Contains(answerer.Bytes(), []byte(secret)) {
		t.Error("the secret was sent")
	}
	if err := withSecret(secret).proveSecond(recording{from: &dialler}, nil); !errors.Is(err, ErrUnproven) {
		t.Errorf("the dialler's proof, played again: %v", err)
	}
	if err := withSecret(secret).proveFirst(recording{from: &answerer}, nil); !errors.Is(err, ErrUnproven) {
		t.Errorf("the answerer's proof, played again: %v", err)
	}
}

type recording struct {
	net.Conn
	from io.Reader
}

func (r recording) Read(b []byte) (int, error) { return r.from.Read(b) }
func (recording) Write(b []byte) (int, error)  { return len(b), nil }
