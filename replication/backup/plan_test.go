package backup

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/release"
)

func applied(t *testing.T, state *metadata.State, commands ...metadata.Command) *metadata.State {
	t.Helper()
	for _, c := range commands {
		var err error
		state, _, err = state.Apply(state.Index+1, c)
		check(t, err)
	}
	return state
}

func oneNode() *metadata.State {
	return metadata.Found("new", metadata.Register{Member: 1, Disk: 1, Release: release.This()})
}

func user(name, salt string) metadata.User {
	credential := metadata.Credential{Mechanism: metadata.SHA256, Iterations: metadata.MinIterations, Salt: []byte(salt)}
	return metadata.User{Name: name, Credentials: []metadata.Credential{credential}}
}

func configure(settings map[string]string) metadata.Command {
	return metadata.Command{Configure: &metadata.Configure{Set: settings}}
}

func wholeBackup() Begin {
	old := metadata.Object{Extent: metadata.Extent{Next: 1, MaxTime: 1}, Written: 1}
	return Begin{Origin: "here", Whole: true, Catalogue: Catalogue{
		Settings: map[string]string{
			"default-replicas": "3", "default-min.insync.replicas": "2", "move-rate": "1MiB/s", "remote-store": "s3://old", "remote-store-region": "far",
		},
		Users:  []metadata.User{user("admin", "old"), user("app", "old"), user("root", "old")},
		ACLs:   []metadata.ACL{metadata.AdminACL("root")},
		Quotas: []metadata.Quota{{Subject: metadata.Subject{User: "app"}, Produce: 5}},
		Topics: []Topic{{
			Name: "orders", Replicas: 3, Settings: map[string]string{minISRSetting: "2"}, Retention: map[string]string{retentionSetting: "1000"},
			Logs: []Log{{Remote: metadata.Remote{Objects: []metadata.Object{old}}}},
		}},
	}}
}

func begun(t *testing.T, state *metadata.State, request Begin) (*metadata.State, Plan) {
	t.Helper()
	plan, err := PlanRestore(state, request, time.Now())
	check(t, err)
	return applied(t, applied(t, state, plan.Setup...), plan.Creations...), plan
}

func TestAPlanKeepsWhatTheClusterHasAndSaysWhatDiffers(t *testing.T) {
	admin := &metadata.ChangeAccess{User: "admin", Set: user("admin", "new").Credentials, Grant: []metadata.ACL{metadata.AdminACL("admin")}}
	state := applied(t, oneNode(), metadata.Command{ChangeAccess: admin}, configure(map[string]string{"move-rate": "2MiB/s", "remote-store": "s3://new"}))
	state, plan := begun(t, state, wholeBackup())

	if string(state.User("admin").Credentials[0].Salt) != "new" || !state.Rights("admin", netip.Addr{}).Admin || !state.Rights("root", netip.Addr{}).Admin {
		t.Error("the admins are not both admins, with their own passwords")
	}
	if s := state.Settings; s.MoveRate != 2<<20 || s.Store.URL != "s3://new" || s.Store.Region == "far" || s.Replicas != 1 || len(state.Quotas) != 1 {
		t.Errorf("the settings are %+v, and the quotas %v", s, state.Quotas)
	}
	if orders := state.Topic("orders"); orders.Restoring != "here" || orders.Config.MinISR != 1 || orders.Config.Retention != time.Second {
		t.Errorf("the topic is %+v, with %+v", orders, orders.Config)
	}
	notes := strings.Join(plan.Notes, "\n")
	for _, wanted := range []string{"default-replicas is lowered to 1", "from 3 to 1", "has: move-rate.", "cluster: admin.", "-c retention.ms=-1: orders"} {
		if !strings.Contains(notes, wanted) {
			t.Errorf("%q is missing from:\n%s", wanted, notes)
		}
	}

	_, again := begun(t, state, wholeBackup())
	if len(again.Setup)+len(again.Creations) > 0 || again.Topics[0] != plan.Topics[0] {
		t.Errorf("a second try would do %+v", again)
	}
}

func TestAnOpenClusterGetsNoUsers(t *testing.T) {
	state, plan := begun(t, oneNode(), wholeBackup())
	if len(state.Users)+len(state.ACLs) > 0 || !plan.WithoutUsers || !strings.Contains(strings.Join(plan.Notes, "\n"), "3 users and 1 ACL are left out") {
		t.Errorf("there are %d users, and the notes are %q", len(state.Users), plan.Notes)
	}
}

func TestARestoreGoesOnOnlyWithTheSettingsThatItBeganWith(t *testing.T) {
	request := wholeBackup()
	request.Override = map[string]string{remoteSetting: "false", retentionSetting: "forever", "compression.type": "zstd", minISRSetting: ""}
	state, plan := begun(t, oneNode(), request)
	if plan.Store.URL != "" || state.Topic("orders").Config.Retention >= 0 {
		t.Errorf("the store is %q, and the topic has %v", plan.Store.URL, state.Topic("orders").Chosen)
	}
	begun(t, state, request)
	request.Override[retentionSetting] = "7d"
	if _, err := PlanRestore(state, request, time.Now()); err == nil || !strings.Contains(err.Error(), "other settings") {
		t.Errorf("with another retention: %v", err)
	}
}

func TestARestoreWaitsForLevelTwo(t *testing.T) {
	_, plan := begun(t, oneNode(), wholeBackup())
	finish := metadata.Command{FinishRestore: &metadata.FinishRestore{Topics: []ids.Topic{plan.Topics[0]}}}
	if plan.Creations[0].Needs() != release.Backups || finish.Needs() != release.Backups {
		t.Errorf("its commands need only %v and %v", plan.Creations[0].Needs(), finish.Needs())
	}
}
