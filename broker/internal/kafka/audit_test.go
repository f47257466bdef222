package kafka_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/await"
)

// trailOf returns all that the node has recorded so far. The answer to a change waits for the entries before its own.
func trailOf(t *testing.T, c *client.Client) []api.AuditEntry {
	_, err := c.SetSettings(t.Context(), map[string]string{"move-rate": ""})
	noError(t, err)
	entries, err := c.Audit(t.Context())
	noError(t, err)
	return slices.DeleteFunc(entries, func(e api.AuditEntry) bool { return strings.Contains(e.Detail, "move-rate") })
}

func wasDenied(t *testing.T, c *client.Client, user string, key kmsg.Key) bool {
	return slices.ContainsFunc(trailOf(t, c), func(e api.AuditEntry) bool {
		return e.User == user && e.From == "127.0.0.1" && e.Action == key.Name() && e.Outcome == api.AuditDenied
	})
}

func TestEveryChangeThroughKafkaIsOneEntry(t *testing.T) {
	const topic, acl = `"Topics":[{"Topic":"t",`, `"ResourceType":"TOPIC","ResourceName":"t","ResourcePatternType":"PREFIXED","Principal":"User:ann",` +
		`"Host":"*","Operation":"READ","PermissionType":"DENY"`
	const settings = `"Resources":[{"ResourceType":"TOPIC","ResourceName":"t","Configs":[{"Name":`
	const salted = `"Salt":"c2FsdA==","SaltedPassword":"c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0MTI="`
	steps := []struct {
		key        kmsg.Key
		body, want string
	}{
		{kmsg.CreateTopics, topic + `"NumPartitions":1,"ReplicationFactor":1}],"ValidateOnly":true`, ""},
		{kmsg.CreateTopics, topic + `"NumPartitions":1,"ReplicationFactor":-1,"Configs":[{"Name":"retention.ms","Value":"70000"}]}]`,
			"create topic|t|partitions=1 replicas=1 retention.ms=70000|done"},
		{kmsg.CreateTopics, topic + `"NumPartitions":-1,"ReplicationFactor":-1}]`, "create topic|t||refused"},
		{kmsg.Metadata, `"Topics":[{"Topic":"new"}],"AllowAutoTopicCreation":true`, "create topic|new|by first use|done"},
		{kmsg.Metadata, `"Topics":[{"Topic":"new"}],"AllowAutoTopicCreation":true`, ""},
		{kmsg.CreatePartitions, topic + `"Count":2}]`, "add partitions|t|partitions=2|done"},
		{kmsg.AlterConfigs, settings + `"retention.ms","Value":"80000"}]}]`, "replace topic settings|t|retention.ms=80000|done"},
		{kmsg.IncrementalAlterConfigs, settings + `"retention.ms","Op":"DELETE"}]}]`, "change topic settings|t|retention.ms=(default)|done"},
		{kmsg.IncrementalAlterConfigs, settings + `"ssl.key.password","Value":"secret"}]}]`, "change topic settings|t|ssl.key.password|refused"},
		{kmsg.IncrementalAlterConfigs, settings + `"retention.ms","Value":"secret"}]}]`, "change topic settings|t|retention.ms|refused"},
		{kmsg.DeleteRecords, topic + `"Partitions":[{"Offset":-1},{"Partition":1}]}]`, "delete records|t|0=0 1=0|done"},
		{kmsg.AlterPartitionAssignments, topic + `"Partitions":[{"Replicas":[1]}]}]`, "reassign partitions|t|0=[1]|done"},
		{kmsg.ElectLeaders, topic + `"Partitions":[0,7]}]`, "elect leaders|t|7|refused"},
		{kmsg.WriteTxnMarkers, `"Markers":[{"ProducerID":9,"Committed":true,` + topic + `"Partitions":[0]}]}]`, "abort transaction|producer 9|t/0|refused"},
		{kmsg.OffsetCommit, `"Group":"g","Generation":-1,` + topic + `"TopicID":ID,"Partitions":[{"Offset":5}]}]`, "set offsets|g|t/0=5|done"},
		{kmsg.OffsetCommit, `"Group":"g","Generation":3,` + topic + `"TopicID":ID,"Partitions":[{"Offset":5}]}]`, ""},
		{kmsg.OffsetCommit, `"Group":"g","Generation":-1,` + topic + `"TopicID":ID,"Partitions":[{"Partition":1}]}]`, "set offsets|g|t/1=0|done"},
		{kmsg.OffsetDelete, `"Group":"g",` + topic + `"Partitions":[{}]}]`, "delete offsets|g|t/0|done"},
		{kmsg.DeleteGroups, `"Groups":["g"]`, "delete group|g||done"},
		{kmsg.AlterUserSCRAMCredentials, `"Upsertions":[{"Name":"ann","Mechanism":1,"Iterations":4096,` + salted + `}]`, "set password|ann|SCRAM-SHA-256|done"},
		{kmsg.CreateACLs, `"Creations":[{` + acl + `}]`, `add ACL|ann|deny read on topic prefix "t" from host *|done`},
		{kmsg.DeleteACLs, `"Filters":[{` + acl + `}]`, `remove ACL|ann|deny read on topic prefix "t" from host *|done`},
		{kmsg.AlterUserSCRAMCredentials, `"Deletions":[{"Name":"ann","Mechanism":1}]`, "delete password|ann|SCRAM-SHA-256|done"},
		{kmsg.AlterClientQuotas, `"Entries":[{"Entity":[{"Type":"user"}],"Ops":[{"Key":"producer_byte_rate","Value":2000000}]}]`,
			"change quota|user=*|producer_byte_rate=2000000|done"},
		{kmsg.DeleteTopics, topic + `"TopicID":[0]}]`, "delete topic|t||done"},
	}
	users, admin := startSecured(t)
	_, err := users.SeekGroup(t.Context(), "loads the coordinator", client.SeekOptions{To: client.Start(), Topics: []string{admin.Create("first", nil, []int32{1}).Name}})
	noError(t, err)
	tried := map[kmsg.Key]bool{}
	for _, step := range steps {
		id, _ := json.Marshal(admin.Describe("t").TopicID)
		req := step.key.Request()
		noError(t, json.Unmarshal(fmt.Appendf(nil, "{%s}", strings.ReplaceAll(step.body, ":ID", ":"+string(id))), req))
		req.SetVersion(kafkatest.APIs().Find(step.key).Max)
		before := len(trailOf(t, users))
		kafkatest.Ask[kmsg.Response](admin, req)

		var got []string
		for _, e := range trailOf(t, users)[before:] {
			got = append(got, strings.Join([]string{e.Action, e.Subject, e.Detail, string(e.Outcome)}, "|"))
			if e.User != "admin" || e.From != "127.0.0.1" || (e.Reason == "") != (e.Outcome == api.AuditDone) || strings.Contains(fmt.Sprint(e), "secret") {
				t.Errorf("%s: %+v", step.key.Name(), e)
			}
		}
		if strings.Join(got, "\n") != step.want {
			t.Errorf("%s: the trail has %q, want %q", step.key.Name(), got, step.want)
		}
		tried[step.key] = true
	}
	for served := range kafkatest.APIs().All() {
		changes := func(verb string) bool { return strings.Contains(served.Key.Name(), verb) }
		if !tried[served.Key] && slices.ContainsFunc([]string{"Create", "Delete", "Alter", "Elect", "Write"}, changes) {
			t.Errorf("what does the trail show of %s?", served.Key.Name())
		}
	}
}

func TestARefusedLoginIsInTheTrailWithoutWhatWasTyped(t *testing.T) {
	users, admin := startSecured(t)
	before := len(trailOf(t, users))
	_ = logIn(admin.Another(), 1, scram.Auth{User: "admin", Pass: "secret"}.AsSha512Mechanism())
	_ = logIn(admin.Another(), 0, plain.Auth{User: "secret", Pass: "secret"}.AsMechanism())
	admin.Another().Send(&kmsg.MetadataRequest{})
	want := []string{
		"(unknown) wrong user name or password", "admin wrong user name or password", "it sent Metadata before it had logged in with SASL",
	}
	await.Eventually(t, "three refused logins", func() bool {
		var got []string
		for _, e := range trailOf(t, users)[before:] {
			if e.Action == "log in" && e.Outcome == api.AuditDenied && e.From == "127.0.0.1" {
				got = append(got, strings.TrimSpace(e.User+" "+e.Reason))
			}
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

func TestAChangeIsRecordedThoughItsClientHangsUp(t *testing.T) {
	users, admin := startSecured(t)
	admin.Create("t", nil, []int32{1})
	for i := range 5 {
		group := fmt.Sprint("g", i)
		_, err := users.SeekGroup(t.Context(), group, client.SeekOptions{To: client.Start(), Topics: []string{"t"}})
		noError(t, err)
		hasty := loggedInAs(admin.Another(), "admin")
		hasty.Send(&kmsg.DeleteGroupsRequest{Groups: []string{group}})
		hasty.Close()
		recorded := func(e api.AuditEntry) bool { return e.Action == "delete group" && e.Subject == group }
		await.Eventually(t, "the deletion of "+group, func() bool { return slices.ContainsFunc(trailOf(t, users), recorded) })
	}
}
