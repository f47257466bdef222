package peer

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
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
