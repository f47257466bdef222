package keyring

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/certtest"
)

const (
	oldSecret = "hush, this is the old one"
	newSecret = "hush, this is the new one"
	day       = 24 * time.Hour
)

// rig is a keyring under mutual TLS, on a node that has others to be cut off from.
type rig struct {
	*Keyring
	t               *testing.T
	dir             string
	authority, node certtest.Certificate
	alone           bool
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), authority: certtest.Authority(t, "old")}
	r.node = r.authority.Issue(t)
	r.writePair(r.node)
	r.write("ca", r.authority.Cert)
	r.write("secret", []byte(oldSecret))
	r.open()
	return r
}

func (r *rig) open() {
	var err error
	pairs := map[string]PairFiles{Own: {Cert: r.path("cert"), Key: r.path("key")}}
	r.Keyring, err = Open(Keys{}, Files{Pairs: pairs, Members: r.path("ca"), Secrets: r.path("secret")})
	check(r.t, err)
}

func (r *rig) path(name string) string            { return filepath.Join(r.dir, name) }
func (r *rig) write(name string, parts ...[]byte) { certtest.Write(r.t, r.path(name), parts...) }

func (r *rig) writePair(c certtest.Certificate) {
	r.write("cert", c.Cert)
	r.write("key", c.Key)
}

func (r *rig) around() Surroundings {
	return Surroundings{Hosts: map[string][]Host{Own: {{"127.0.0.1", "--advertise"}}}, Alone: r.alone, Now: time.Now()}
}

func (r *rig) shows(c certtest.Certificate) bool {
	return r.Keys().Pairs[Own].Chain[0].Equal(c.TLS.Leaf)
}

// takes reloads, and wants just these flags taken up.
func (r *rig) takes(flags ...string) {
	r.t.Helper()
	events := r.Reload(r.around())
	if !slices.EqualFunc(events, flags, func(e Event, flag string) bool { return e.Flag == flag && e.Refusal == nil }) {
		r.t.Fatalf("want %v taken up, got %v", flags, events)
	}
}

func TestABadFileIsRefusedOnceAndTheOldOneStays(t *testing.T) {
	stranger := certtest.Authority(t, "stranger")
	issue := func(edit func(*x509.Certificate)) func(*rig) {
		return func(r *rig) { r.writePair(r.authority.Issue(t, edit)) }
	}
	for why, spoil := range map[string]func(*rig){
		"no certificate in PEM form": func(r *rig) { r.write("cert", []byte("hush")) },
		"does not match":             func(r *rig) { r.write("key", stranger.Key) },
		"cannot open the file of":    func(r *rig) { check(t, os.Remove(r.path("key"))) },
		"expired at":                 issue(certtest.Valid(-2*day, -day)),
		"not valid before":           issue(certtest.Valid(day, 2*day)),
		"does not name 127.0.0.1":    issue(func(c *x509.Certificate) { c.IPAddresses = nil }),
		"incompatible key usage":     issue(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"would not trust":            func(r *rig) { r.writePair(stranger.Issue(t)) },
		"would not be trusted":       func(r *rig) { r.write("ca", stranger.Cert) },
		"cut short":                  func(r *rig) { r.write("ca", r.authority.Cert, stranger.Cert[:200]) },
		"the secret is empty":        func(r *rig) { r.write("secret", []byte("\n")) },
		"fewer than 16 bytes":        func(r *rig) { r.write("secret", []byte(oldSecret+"\nhush")) },
		"has 3 lines":                func(r *rig) { r.write("secret", []byte(oldSecret+"\n"+newSecret+"\n"+newSecret+"!")) },
		"one line of UTF-8":          func(r *rig) { r.write("secret", []byte("h\x00u\x00s\x00h\x00")) },
		"would cut itself off":       func(r *rig) { r.write("secret", []byte(newSecret)) },
		"no longer names a regular": func(r *rig) {
			check(t, os.Remove(r.path("secret")))
			check(t, syscall.Mkfifo(r.path("secret"), 0o600))
		},
	} {
		r := newRig(t)
		before := r.Keys()
		spoil(r)
		var events []Event
		for range 4 {
			events = append(events, r.Poll(r.around())...)
		}
		said := fmt.Sprint(events)
		if len(events) != 1 || !strings.Contains(said, why) || r.Keys() != before || len(r.Refused()) != 1 {
			t.Errorf("want one refusal with %q, got %s", why, said)
		}
		if strings.Contains(said, "hush") || strings.Contains(said, r.dir) {
			t.Errorf("a refusal gives a secret or a path away: %s", said)
		}
		r.writePair(r.node)
		r.write("ca", r.authority.Cert)
		r.write("secret", []byte(oldSecret))
		r.takes()
		if len(r.Refused()) > 0 {
			t.Errorf("the refusal with %q outlasts its cause", why)
		}
	}
}

func TestAKeyThatFollowsItsCertificateIsWaitedFor(t *testing.T) {
	r := newRig(t)
	next := r.authority.Issue(t)
	r.write("cert", next.Cert)
	early := r.Poll(r.around())
	r.write("key", next.Key)
	early = append(early, r.Poll(r.around())...)
	events := r.Poll(r.around())
	if len(early) > 0 || len(events) != 1 || !r.shows(next) || !strings.Contains(events[0].InUse, Serial(next.TLS.Leaf)) {
		t.Errorf("first %v, and then %v", early, events)
	}
}

func TestARefusedCertificateIsTakenUpWhenItsTimeOrItsAuthorityComes(t *testing.T) {
	r := newRig(t)
	authority := certtest.Authority(t, "new")
	next := authority.Issue(t, certtest.Valid(day, 9*day))
	r.writePair(next)
	r.Reload(r.around())
	tomorrow := r.around()
	tomorrow.Now = tomorrow.Now.Add(2 * day)
	if r.Poll(tomorrow); !r.shows(r.node) {
		t.Fatal("it was taken up before its authority")
	}
	r.write("ca", r.authority.Cert, authority.Cert)
	r.Poll(tomorrow)
	if r.Poll(tomorrow); !r.shows(next) || len(r.Refused()) > 0 {
		t.Errorf("still refused: %v", r.Refused())
	}
}

func TestOnlyALoneNodeReplacesAllAtOnce(t *testing.T) {
	r := newRig(t)
	authority := certtest.Authority(t, "new")
	r.writePair(authority.Issue(t))
	r.write("ca", authority.Cert)
	r.write("secret", []byte(newSecret))
	if r.Reload(r.around()); len(r.Refused()) != 3 {
		t.Fatalf("refused only %v", r.Refused())
	}
	r.alone = true
	r.takes("--peer-ca", "--cluster-secret-file", "--tls-cert")
}

func TestTheOldAuthorityCanGoWithTheOldCertificate(t *testing.T) {
	r := newRig(t)
	authority := certtest.Authority(t, "new")
	r.write("ca", r.authority.Cert, authority.Cert)
	r.takes("--peer-ca")
	r.writePair(authority.Issue(t))
	r.write("ca", authority.Cert)
	r.takes("--tls-cert", "--peer-ca")
}

// Kubernetes points each file through the link "..data", and replaces that.
func TestASwapOfLinksIsSeen(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"cert", "key"} {
		check(t, os.Remove(r.path(name)))
		check(t, os.Symlink("..data/"+name, r.path(name)))
	}
	for _, version := range []string{"..1", "..2"} {
		next := r.authority.Issue(t)
		check(t, os.Mkdir(r.path(version), 0o700))
		r.write(version+"/cert", next.Cert)
		r.write(version+"/key", next.Key)
		check(t, os.Symlink(version, r.path("..new")))
		check(t, os.Rename(r.path("..new"), r.path("..data")))
		r.Poll(r.around())
		if r.Poll(r.around()); !r.shows(next) {
			t.Errorf("%s was not taken up", version)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	r := newRig(t)
	saved := func(data []byte) []byte {
		return slices.Concat([]byte("\uFEFF"), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")), []byte("\r\n \r\n"))
	}
	next := r.authority.Issue(t)
	r.write("cert", saved(next.Cert))
	r.write("key", saved(next.Key))
	r.write("ca", saved(r.authority.Cert), saved(certtest.Authority(t, "new").Cert))
	r.write("secret", saved([]byte(oldSecret)), saved([]byte(newSecret)))
	r.takes("--peer-ca", "--cluster-secret-file", "--tls-cert")
	if keys := r.Keys(); !r.shows(next) || len(keys.Members.List) != 2 || !slices.Equal(keys.Secrets, []string{oldSecret, newSecret}) {
		t.Errorf("read %s", keys.Describe())
	}
}

func TestASecretFromAPipeIsReadOnce(t *testing.T) {
	r := newRig(t)
	check(t, os.Remove(r.path("secret")))
	check(t, syscall.Mkfifo(r.path("secret"), 0o600))
	written := make(chan error)
	go func() { written <- os.WriteFile(r.path("secret"), []byte(newSecret), 0o600) }()
	r.open()
	check(t, <-written)
	if r.takes(); r.Keys().Secrets[0] != newSecret {
		t.Error("the pipe was not read")
	}
}

func TestWhatExpiresSoonIsWarnedOf(t *testing.T) {
	r := newRig(t)
	near := func(in time.Duration) (flags []string) {
		now := time.Now().Add(in)
		for _, e := range r.Keys().Expiries(now) {
			if e.Near(now) {
				flags = append(flags, e.Flag)
			}
		}
		return flags
	}
	r.write("ca", r.authority.Cert, certtest.Authority(t, "unused", certtest.Valid(-9*day, -day)).Cert)
	r.takes("--peer-ca")
	if len(near(334*day)) != 0 || !slices.Equal(near(336*day), []string{"--tls-cert", "--peer-ca"}) {
		t.Errorf("31 days before the end it warns of %v, and 29 days before it of %v", near(334*day), near(336*day))
	}
	r.writePair(r.authority.Issue(t, certtest.Valid(0, day)))
	r.takes("--tls-cert")
	if len(near(17*time.Hour)) != 0 || !slices.Equal(near(19*time.Hour), []string{"--tls-cert"}) {
		t.Errorf("of one day, it warns of %v after 17 hours, and of %v after 19", near(17*time.Hour), near(19*time.Hour))
	}
}
