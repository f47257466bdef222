package kafka_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/record"
)

const password = "the same for all"

// startSecured returns an admin's client and connection.
func startSecured(t *testing.T) (*client.Client, *kafkatest.Conn) {
	t.Parallel()
	node, err := broker.Start(t.Context(), broker.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		Security: broker.Security{ClusterSecret: password, AdminPassword: password},
	})
	noError(t, err)
	t.Cleanup(func() { node.Close() })
	admin, err := client.New(client.Config{Brokers: []string{node.Addr()}, User: "admin", Password: password})
	noError(t, err)
	t.Cleanup(admin.Close)
	return admin, loggedInAs(kafkatest.Dial(t, node.Addr()), "admin")
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func loggedInAs(c *kafkatest.Conn, user string) *kafkatest.Conn {
	noError(c.T, logIn(c, 1, plain.Auth{User: user, Pass: password}.AsMechanism()))
	return c
}

func logIn(c *kafkatest.Conn, version int16, m sasl.Mechanism) error {
	if code := kafkatest.Ask[*kmsg.SASLHandshakeResponse](c, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: m.Name()}).ErrorCode; code != 0 {
		return kerr.ErrorForCode(code)
	}
	session, message, err := m.Authenticate(c.T.Context(), "")
	for done := false; !done && err == nil; {
		if message, err = token(c, version, message); err == nil {
			done, message, err = session.Challenge(message)
		}
	}
	return err
}

func token(c *kafkatest.Conn, version int16, message []byte) ([]byte, error) {
	if version > 0 {
		resp := kafkatest.Ask[*kmsg.SASLAuthenticateResponse](c, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message})
		return resp.SASLAuthBytes, kerr.ErrorForCode(resp.ErrorCode)
	}
	_, err := c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	noError(c.T, err)
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message = make([]byte, size)
	_, err = io.ReadFull(c, message)
	return message, err
}

func wantHungUp(c *kafkatest.Conn, why string) {
	c.T.Helper()
	if n, err := c.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		c.T.Errorf("%s: the connection is still open", why)
	}
}

func TestEveryMechanismWithEitherHandshake(t *testing.T) {
	_, admin := startSecured(t)
	for _, typed := range []string{password, "wrong"} {
		s := scram.Auth{User: "admin", Pass: typed}
		for _, m := range []sasl.Mechanism{plain.Auth{User: "admin", Pass: typed}.AsMechanism(), s.AsSha256Mechanism(), s.AsSha512Mechanism()} {
			for version, refusal := range []error{io.EOF, kerr.SaslAuthenticationFailed} {
				c := admin.Another()
				if err := logIn(c, int16(version), m); typed == password {
					noError(t, err)
					c.Describe("t")
				} else if wantHungUp(c, "a wrong password"); !errors.Is(err, refusal) {
					t.Errorf("%s v%d: %v", m.Name(), version, err)
				}
			}
		}
	}
}

func TestAStrangerGetsNothingButALogin(t *testing.T) {
	users, admin := startSecured(t)
	for _, api := range kafkatest.Ask[*kmsg.ApiVersionsResponse](admin.Another(), &kmsg.ApiVersionsRequest{}).ApiKeys {
		if key := kmsg.Key(api.ApiKey); key != kmsg.ApiVersions && key != kmsg.SASLHandshake {
			c, req := admin.Another(), key.Request()
			req.SetVersion(api.MaxVersion)
			c.Send(req)
			wantHungUp(c, key.Name())
		}
	}
	large := admin.Another()
	large.Send(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: strings.Repeat("x", 5000)})
	wantHungUp(large, "a large frame")

	noError(t, users.CreateUser(t.Context(), "ann", password, false))
	ann := loggedInAs(admin.Another(), "ann")
	noError(t, users.DeleteUser(t.Context(), "ann"))
	noError(t, users.CreateUser(t.Context(), "ann", password, true))
	ann.Send(&kmsg.MetadataRequest{})
	wantHungUp(ann, "a deleted user")
}

func annMay(text string) client.ACL {
	words := strings.Fields(text + " -")
	return client.ACL{User: "ann", Operation: words[0], Resource: client.ResourceKind(words[1]), Name: words[2]}
}

// TestEveryAPINeedsItsACL gives a user all but one of the ACLs that a request
// needs, and then all. The audit trail must have the denial. It fails for an API that is served and not listed.
func TestEveryAPINeedsItsACL(t *testing.T) {
	const partitions, ids = `"Topics":[{"Topic":"t","TopicID":ID,"Partitions":[{}]}]`, `"Topics":[{"Topic":"t","TopicID":ID,"Partitions":[0]}]`
	const topicConfig = `"Resources":[{"ResourceType":"TOPIC","ResourceName":"t"}]`
	const txn = `"TransactionalID":"x",`
	type need struct{ body, acls string }
	needs := map[kmsg.Key]need{
		kmsg.ApiVersions: {}, kmsg.SASLHandshake: {}, kmsg.SASLAuthenticate: {}, kmsg.DescribeCluster: {}, kmsg.ListGroups: {},
		kmsg.ListTransactions:             {},
		kmsg.AddPartitionsToTxn:           {txn + ids, "write transactional-id x,write topic t"},
		kmsg.AddOffsetsToTxn:              {txn + `"Group":"g"`, "write transactional-id x,read group g"},
		kmsg.TxnOffsetCommit:              {txn + `"Group":"g",` + partitions, "write transactional-id x,read group g,read topic t"},
		kmsg.EndTxn:                       {txn + `"Commit":true`, "write transactional-id x"},
		kmsg.DescribeTransactions:         {`"TransactionalIDs":["x"]`, "describe transactional-id x"},
		kmsg.DescribeProducers:            {ids, "read topic t"},
		kmsg.WriteTxnMarkers:              {`"Markers":[{` + ids + `}]`, "alter cluster"},
		kmsg.Produce:                      {`"Acks":1,` + partitions, "write topic t"},
		kmsg.Fetch:                        {partitions, "read topic t"},
		kmsg.ListOffsets:                  {partitions, "describe topic t"},
		kmsg.OffsetForLeaderEpoch:         {partitions, "describe topic t"},
		kmsg.Metadata:                     {`"Topics":[{"Topic":"t"}]`, "describe topic t"},
		kmsg.OffsetCommit:                 {`"Group":"g",` + partitions, "read group g,read topic t"},
		kmsg.OffsetFetch:                  {`"Group":"g",` + ids + `,"Groups":[{"Group":"g",` + ids + `}]`, "describe group g,describe topic t"},
		kmsg.OffsetDelete:                 {`"Group":"g",` + partitions, "delete group g,read topic t"},
		kmsg.FindCoordinator:              {`"CoordinatorKey":"g","CoordinatorKeys":["g"]`, "describe group g"},
		kmsg.JoinGroup:                    {`"Group":"g"`, "read group g"},
		kmsg.SyncGroup:                    {`"Group":"g"`, "read group g"},
		kmsg.Heartbeat:                    {`"Group":"g"`, "read group g"},
		kmsg.LeaveGroup:                   {`"Group":"g"`, "read group g"},
		kmsg.DescribeGroups:               {`"Groups":["g"]`, "describe group g"},
		kmsg.ConsumerGroupHeartbeat:       {`"Group":"g","SubscribedTopicNames":["t"]`, "read group g,describe topic t"},
		kmsg.ConsumerGroupDescribe:        {`"Groups":["g"]`, "describe group g"},
		kmsg.DescribeTopicPartitions:      {`"Topics":[{"Topic":"t"}]`, "describe topic t"},
		kmsg.ListConfigResources:          {``, "describe-configs cluster"},
		kmsg.DeleteGroups:                 {`"Groups":["other"]`, "delete group other"},
		kmsg.CreateTopics:                 {`"Topics":[{"Topic":"t"}]`, "create topic t"},
		kmsg.DeleteTopics:                 {`"TopicNames":["none"],"Topics":[{"Topic":"none"}]`, "delete topic none"},
		kmsg.DeleteRecords:                {partitions, "delete topic t"},
		kmsg.CreatePartitions:             {`"Topics":[{"Topic":"t"}]`, "alter topic t"},
		kmsg.InitProducerID:               {``, "write topic any"},
		kmsg.DescribeConfigs:              {topicConfig, "describe-configs topic t"},
		kmsg.AlterConfigs:                 {topicConfig, "alter-configs topic t"},
		kmsg.IncrementalAlterConfigs:      {topicConfig, "alter-configs topic t"},
		kmsg.DescribeLogDirs:              {``, "describe cluster"},
		kmsg.ElectLeaders:                 {ids, "alter cluster"},
		kmsg.AlterPartitionAssignments:    {``, "alter cluster"},
		kmsg.ListPartitionReassignments:   {``, "describe cluster"},
		kmsg.DescribeACLs:                 {``, "describe cluster"},
		kmsg.CreateACLs:                   {`"Creations":[{}]`, "alter cluster"},
		kmsg.DeleteACLs:                   {`"Filters":[{}]`, "alter cluster"},
		kmsg.DescribeClientQuotas:         {``, "describe-configs cluster"},
		kmsg.AlterClientQuotas:            {`"Entries":[{}]`, "alter-configs cluster"},
		kmsg.DescribeUserSCRAMCredentials: {``, "describe cluster"},
		kmsg.AlterUserSCRAMCredentials:    {`"Deletions":[{"Name":"x"}]`, "alter cluster"},
	}
	users, admin := startSecured(t)
	id, _ := json.Marshal(admin.Create("t", nil, []int32{1}).ID)
	kafkatest.Ask[*kmsg.FindCoordinatorResponse](admin, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	kafkatest.Ask[*kmsg.FindCoordinatorResponse](admin, &kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: "x"})
	refusals := regexp.MustCompile(`"ErrorCode":(29|30|31|53)\b`)
	codes := map[client.ResourceKind]string{client.OnTopic: "29", client.OnGroup: "30", client.OnCluster: "31", client.OnTransactionalID: "53"}

	for _, api := range kafkatest.Ask[*kmsg.ApiVersionsResponse](admin, &kmsg.ApiVersionsRequest{}).ApiKeys {
		key := kmsg.Key(api.ApiKey)
		need, listed := needs[key]
		if !listed {
			t.Errorf("what does %s need?", key.Name())
		}
		// The audit trail would sum up so many denials of one user.
		user := key.Name()
		noError(t, users.CreateUser(t.Context(), user, password, false))
		ann := loggedInAs(admin.Another(), user)
		try := func(want string) {
			for version := api.MinVersion; version <= api.MaxVersion; version++ {
				req := key.Request()
				noError(t, json.Unmarshal(fmt.Appendf(nil, "{%s}", strings.ReplaceAll(need.body, ":ID", ":"+string(id))), req))
				req.SetVersion(version)
				// These two old versions have no place for the code, or are refused to all.
				if key == kmsg.Produce && version < 3 || key == kmsg.DescribeLogDirs && version < 3 {
					continue
				}
				text, _ := json.Marshal(kafkatest.Ask[kmsg.Response](ann, req))
				if got := strings.TrimPrefix(refusals.FindString(string(text)), `"ErrorCode":`); got != want {
					t.Errorf("%s v%d: want refusal %q, got %s", key.Name(), version, want, text)
				}
			}
		}
		var granted []client.ACL
		for text := range strings.FieldsFuncSeq(need.acls, func(r rune) bool { return r == ',' }) {
			next := annMay(text)
			next.User = user
			if key == kmsg.InitProducerID {
				try(codes[client.OnCluster])
			} else {
				try(codes[next.Resource])
			}
			noError(t, users.AddACLs(t.Context(), next))
			granted = append(granted, next)
		}
		if len(granted) > 0 {
			try("")
		}
		if denied := wasDenied(t, users, user, key); denied != (len(granted) > 0) {
			t.Errorf("%s needs %d ACLs, and whether the audit trail has a denial is %t", key.Name(), len(granted), denied)
		}
	}
}

func TestATransactionalIDNeedsItsACLWhereverItIsNamed(t *testing.T) {
	users, admin := startSecured(t)
	topic := admin.Create("t", nil, []int32{1})
	noError(t, users.CreateUser(t.Context(), "ann", password, false))
	noError(t, users.AddACLs(t.Context(), annMay("write topic t")))
	ann := loggedInAs(admin.Another(), "ann")
	try := func(want *kerr.Error) (listed int) {
		found := kafkatest.Ask[*kmsg.FindCoordinatorResponse](ann, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: 1, CoordinatorKey: "x"})
		kafkatest.WantCode(t, "find", found.ErrorCode, want)
		init := &kmsg.InitProducerIDRequest{TransactionalID: new("x"), TransactionTimeoutMillis: 60_000}
		inited := kafkatest.Ask[*kmsg.InitProducerIDResponse](ann, init)
		kafkatest.WantCode(t, "init", inited.ErrorCode, want)
		by := record.Producer{ID: max(inited.ProducerID, 0), Epoch: max(inited.ProducerEpoch, 0)}
		produce := topic.Produce(0, record.BuildInTransaction(by, []record.Record{{Timestamp: record.NoTimestamp}}))
		produce.TransactionID = new("x")
		kafkatest.WantCode(t, "produce", ann.Produce(produce).ErrorCode, want)
		return len(kafkatest.Ask[*kmsg.ListTransactionsResponse](ann, &kmsg.ListTransactionsRequest{}).TransactionStates)
	}
	may := annMay("write transactional-id x")
	noError(t, users.AddACLs(t.Context(), may))
	allowed := try(nil)
	_, err := users.RemoveACLs(t.Context(), may)
	noError(t, err)
	if denied := try(kerr.TransactionalIDAuthorizationFailed); allowed != 1 || denied != 0 {
		t.Errorf("it lists %d ids with the ACL, and %d without", allowed, denied)
	}
}

func TestListsShowOnlyWhatMayBeDescribed(t *testing.T) {
	users, admin := startSecured(t)
	ctx := t.Context()
	for _, name := range []string{"shown", "hidden"} {
		admin.Create(name, nil, []int32{1})
	}
	for _, group := range []string{"shown", "hidden"} {
		_, err := users.SeekGroup(ctx, group, client.SeekOptions{To: client.Start(), Topics: []string{"shown", "hidden"}})
		noError(t, err)
	}
	noError(t, users.CreateUser(ctx, "ann", password, false))
	noError(t, users.AddACLs(ctx, annMay("read topic shown"), annMay("read group shown"), annMay("write topic new")))
	ann := loggedInAs(admin.Another(), "ann")
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12}, &kmsg.ListGroupsRequest{}, &kmsg.OffsetFetchRequest{Version: 7, Group: "shown"},
		&kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: 100},
		&kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "shown"}}},
	} {
		text, _ := json.Marshal(kafkatest.Ask[kmsg.Response](ann, req))
		if !strings.Contains(string(text), "shown") || strings.Contains(string(text), "hidden") {
			t.Errorf("%T: %s", req, text)
		}
	}
	if i := slices.IndexFunc(trailOf(t, users), func(e api.AuditEntry) bool { return e.Outcome == api.AuditDenied }); i >= 0 {
		t.Errorf("a list that is merely shorter counts as a denial: %+v", trailOf(t, users)[i])
	}
	kafkatest.WantCode(t, "a topic that does not exist", ann.Describe("none").ErrorCode, kerr.TopicAuthorizationFailed)
	firstUse := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: new("new")}}}
	kafkatest.WantCode(t, "creation by first use", kafkatest.Ask[*kmsg.MetadataResponse](ann, firstUse).Topics[0].ErrorCode, kerr.TopicAuthorizationFailed)
	kafkatest.WantCode(t, "the topic afterwards", admin.Describe("new").ErrorCode, kerr.UnknownTopicOrPartition)
}
