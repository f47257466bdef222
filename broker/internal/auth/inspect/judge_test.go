package inspect

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/broker/internal/auth/lockout"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// alike is the answers of three nodes that have taken the same step.
func alike() (*metadata.State, []*answer) {
	state := &metadata.State{Users: []*metadata.User{{Name: "admin"}}, ACLs: []metadata.ACL{metadata.AdminACL("admin")}}
	var answers []*answer
	for node := range ids.Node(3) {
		authorities := []api.Certificate{{Fingerprint: "old"}, {Fingerprint: "new"}}
		security := api.NodeSecurity{Logins: api.DemandOptional, TLS: api.DemandOptional, Authorities: authorities, Issuer: &authorities[1]}
		answers = append(answers, &answer{node: node + 1, report: report{Security: security, SameSecrets: true, Complete: true}})
	}
	return state, answers
}

func TestOneNodeThatLagsBlocksTheNextStep(t *testing.T) {
	state, answers := alike()
	answers[2].Security.Authorities = []api.Certificate{{Fingerprint: "new"}, {Fingerprint: "old"}}
	if got := judge(state, 1, answers); !got.Ready {
		t.Fatalf("the order of the authorities counts: %v", got.Blockers)
	}
	for want, lag := range map[string]func(*answer){
		"node 2 does not answer": func(a *answer) { a.err = errors.New("refused") },
		"refused a change to --tls-ca: cut short": func(a *answer) {
			a.Unused, a.Refusals = []string{"--tls-ca"}, map[string]string{"--tls-ca": "cut short"}
		},
		"node 2 has not taken up a change to --tls-ca":     func(a *answer) { a.Unused = []string{"--tls-ca"} },
		"nodes 1 and 2 do not have the same":               func(a *answer) { a.SameSecrets = false },
		"node 2 has seen more clients":                     func(a *answer) { a.Complete = false },
		"logins or TLS: nodes 1, 3 against node 2":         func(a *answer) { a.Security.TLS = api.DemandOff },
		"in authorities: nodes 1, 3 against node 2":        func(a *answer) { a.Security.Authorities = a.Security.Authorities[:1] },
		"of their certificates: nodes 1, 3 against node 2": func(a *answer) { a.Security.Issuer = &a.Security.Authorities[0] },
	} {
		state, answers := alike()
		lag(answers[1])
		if got := judge(state, 1, answers); got.Ready || len(got.Blockers) != 1 || !strings.Contains(got.Blockers[0].Message, want) {
			t.Errorf("want %q, got %v", want, got.Blockers)
		}
	}
	if got := judge(&metadata.State{}, 1, answers); !strings.Contains(fmt.Sprint(got.Blockers), "no admin") {
		t.Errorf("without a user: %v", got.Blockers)
	}
}

func TestAClientOfSeveralNodesIsListedOnce(t *testing.T) {
	state, answers := alike()
	finding := lockout.Finding{Client: lockout.Client{Host: "192.0.2.1", ID: "app"}, Reason: api.NoLogin}
	for i, a := range answers {
		sent, err := json.Marshal([]lockout.Sighting{{Finding: finding, Connected: i == 1, Last: time.Unix(int64(i), 0)}})
		if err := errors.Join(err, json.Unmarshal(sent, &a.Sightings)); err != nil {
			t.Fatal(err)
		}
	}
	if got := judge(state, 1, answers); got.Ready || len(got.Lockouts) != 1 || !got.Lockouts[0].Connected {
		t.Errorf("%+v", got)
	}
}
