package auth

import (
	"bytes"
	"fmt"
	"regexp"
	"testing"

	"github.com/ebb/ebb/internal/metadata"
)

func TestDecoysHaveTheShapesOfRealCredentials(t *testing.T) {
	admin, err := Credentials("password")
	if err != nil {
		t.Fatal(err)
	}
	credential := func(iterations int32, salt []byte) []metadata.Credential {
		return []metadata.Credential{{Mechanism: metadata.SHA256, Iterations: iterations, Salt: salt}}
	}
	state := &metadata.State{DecoyKey: []byte("key"), Users: []*metadata.User{
		{Name: "admin", Since: 1, Credentials: admin},
		{Name: "by-ebb", Since: 2, Credentials: credential(4096, bytes.Repeat([]byte{0xff}, 24))},
		{Name: "by-kafka", Since: 3, Credentials: credential(8192, []byte("1x9k3zq0m7w2e5r8t4y6u1i0op"))},
	}}
	// Kafka's tools write 130 bits in base 36, so their salts vary in length, and the longest begin with 1.
	kafkas := regexp.MustCompile(`^(1[a-z0-9]{25}|[a-z0-9]{22,25})$`)
	shape := func(c metadata.Credential) string {
		if kafkas.Match(c.Salt) {
			return fmt.Sprint(c.Iterations, " Kafka's")
		}
		return fmt.Sprint(c.Iterations, len(c.Salt), regexp.MustCompile(`^[A-Z2-7]+$`).Match(c.Salt), regexp.MustCompile(`^[a-z0-9]+$`).Match(c.Salt))
	}
	seen := map[string]int{}
	for i := range 300 {
		seen[shape(NewLogins().decoy(state, fmt.Sprint("nobody", i), metadata.SHA256))]++
	}
	for _, user := range state.Users {
		if len(seen) != len(state.Users) || seen[shape(user.Credentials[0])] < 50 {
			t.Errorf("%s stands out among decoys of the shapes %v", user.Name, seen)
		}
	}

	salt := func(key, name string, m metadata.Mechanism) string {
		return string(NewLogins().decoy(&metadata.State{DecoyKey: []byte(key)}, name, m).Salt)
	}
	one := salt("key", "a", metadata.SHA256)
	if one == salt("other", "a", metadata.SHA256) || one == salt("key", "b", metadata.SHA256) || one == salt("key", "a", metadata.SHA512) {
		t.Error("the salt does not depend on each of the key, the name and the mechanism")
	}
}
