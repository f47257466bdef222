package lockout

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/metadata"
)

// maxText bounds what is kept of a client's own text. No ACL has a longer name.
const maxText = 256

// Visit is a Kafka connection, or an HTTP request, on a node in transition. On any other node it is nil,
// which notes nothing and excuses nothing. It is safe for concurrent use, and a method says if it takes the lock.
type Visit struct {
	register *Register
	// plaintext means that the client will need TLS, and has none.
	plaintext bool
	lenient   bool

	mu sync.Mutex
	// held is nil once the visit has ended.
	held map[Finding]struct{}
}

// Begin returns a visit, which must be ended. It is lenient if the node waives logins and ACLs.
func (r *Register) Begin(plaintext, lenient bool) *Visit {
	if !plaintext && !lenient {
		return nil
	}
	return &Visit{register: r, plaintext: plaintext, lenient: lenient, held: map[Finding]struct{}{}}
}

// Lenient reports whether the client is served without a login, and whatever the ACLs say.
func (v *Visit) Lenient() bool { return v != nil && v.lenient }

// NoteTransport notes a client that lacks TLS, if this one does.
func (v *Visit) NoteTransport(c Client) {
	if v != nil && v.plaintext {
		v.note(Finding{Client: c, Reason: api.NoTLS})
	}
}

// NoteAnonymous notes a client that has not logged in.
func (v *Visit) NoteAnonymous(c Client) { v.note(Finding{Client: c, Reason: api.NoLogin}) }

// NoteDenied notes a client that does what no ACL allows it.
func (v *Visit) NoteDenied(c Client, op kmsg.ACLOperation, r metadata.Resource) {
	r.Name = clip(r.Name)
	v.note(Finding{Client: c, Reason: api.NoACL, Operation: op, Resource: r})
}

// note takes the lock.
func (v *Visit) note(f Finding) {
	f.ID = clip(f.ID)
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.held[f]; known || v.held == nil {
		return
	}
	// The texts may be parts of a request's buffer.
	f.ID = strings.Clone(f.ID)
	f.Resource.Name = strings.Clone(f.Resource.Name)
	kept := v.register.hold(f)
	if kept {
		v.held[f] = struct{}{}
	}
}

func clip(text string) string { return text[:min(len(text), maxText)] }

// End says that the client has gone. It takes the lock.
func (v *Visit) End() {
	if v == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	for f := range v.held {
		v.register.release(f)
	}
	v.held = nil
}

type visitKey struct{}

// Attach returns a request that Of finds the visit in.
func (v *Visit) Attach(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), visitKey{}, v))
}

// Of returns the visit of an HTTP request.
func Of(r *http.Request) *Visit {
	v, _ := r.Context().Value(visitKey{}).(*Visit)
	return v
}

// Sender is the client of an HTTP request, as a user or as none.
func Sender(r *http.Request, user string) Client {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // The server has written it.
	return Client{Host: host, ID: r.UserAgent(), User: user, HTTP: true}
}
