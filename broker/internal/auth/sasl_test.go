package auth

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"net/netip"
	"strings"
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestSCRAMTakesOnlyItsOwnNonce(t *testing.T) {
	credentials, err := Credentials("right")
	if err != nil {
		t.Fatal(err)
	}
	state := &metadata.State{Users: []*metadata.User{{Name: "a,b", Credentials: credentials}}}
	for _, c := range []struct {
		name, user, password, nonce string
		want                        bool
	}{
		{"as specified", "a=2Cb", "right", "mineyours", true},
		{"as old librdkafka sends it", "a=2Cb", "right", "minemineyours", true},
		{"another session's nonce", "a=2Cb", "right", "mineold", false},
		{"any other prefix", "a=2Cb", "right", "xmineyours", false},
		{"a wrong password", "a=2Cb", "wrong", "mineyours", false},
		{"no such user", "c", "right", "mineyours", false},
	} {
		e, first := NewLogins().Begin(state, netip.Addr{}, scram256), "n="+c.user+",r=mine"
		challenge, err := e.challenge("n,,"+first, "yours")
		if err != nil {
			t.Fatalf("%s: the first round tells: %v", c.name, err)
		}
		salt, _ := base64.StdEncoding.DecodeString(strings.Split(challenge, ",")[1][2:])
		salted, _ := pbkdf2.Key(sha256.New, c.password, salt, metadata.MinIterations, sha256.Size)
		proof, final := sign(sha256.New, salted, "Client Key"), "c=biws,r="+c.nonce
		subtle.XORBytes(proof, proof, sign(sha256.New, digest(sha256.New, proof), first+","+challenge+","+final))
		_, err = e.Step(t.Context(), final+",p="+base64.StdEncoding.EncodeToString(proof))
		if (err == nil) != c.want || (e.User != nil) != c.want {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func FuzzNoMessageLogsInWithoutAUser(f *testing.F) {
	f.Add("n,,n=a,r=b", "c=biws,r=b,p=")
	f.Add("\x00a\x00", "")
	f.Add("y,a=a,n=a,r=,", ",p=,p=")
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, mechanism := range Mechanisms() {
			e := NewLogins().Begin(&metadata.State{}, netip.Addr{}, mechanism)
			_, err := e.Step(t.Context(), first)
			if err == nil {
				_, err = e.Step(t.Context(), second)
			}
			if err == nil || e.User != nil {
				t.Errorf("%s let it in", mechanism)
			}
		}
	})
}
