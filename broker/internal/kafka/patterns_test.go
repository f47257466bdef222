package kafka_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/internal/await"
)

func subscribeByPattern(pattern string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, SubscribedTopicRegex: &pattern,
		Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func TestAPatternFollowsTheTopicsThatItsMemberMayDescribe(t *testing.T) {
	users, admin := startSecured(t)
	ctx := t.Context()
	for _, name := range []string{"ab", "ac", "abc"} {
		admin.Create(name, nil, []int32{1})
	}
	noError(t, users.CreateUser(ctx, "ann", password, false))
	noError(t, users.AddACLs(ctx, annMay("read group g"), annMay("read topic ab"), annMay("read topic abc"), annMay("read topic ad")))
	ann := loggedInAs(admin.Another(), "ann")
	kafkatest.Ask[*kmsg.FindCoordinatorResponse](ann, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})

	var epoch int32
	await.Eventually(t, "the member to join", func() bool {
		epoch = kafkatest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](ann, subscribeByPattern("a|a.")).MemberEpoch
		return epoch > 0
	})
	describe := func(c *kafkatest.Conn) kmsg.ConsumerGroupDescribeResponseGroup {
		return kafkatest.Ask[*kmsg.ConsumerGroupDescribeResponse](c, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}).Groups[0]
	}
	wantTarget := func(want ...string) {
		t.Helper()
		quiet := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: "m", MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
		epoch = kafkatest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](ann, quiet).MemberEpoch
		var got []string
		for _, topic := range describe(admin).Members[0].TargetAssignment.TopicPartitions {
			got = append(got, topic.Topic)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("it is to read %v, want %v", got, want)
		}
	}
	wantTarget("ab")
	admin.Create("ad", nil, []int32{1})
	wantTarget("ab", "ad")

	for pattern, cause := range map[string]string{
		"a(": "missing closing )", "(?=a)": "unsupported", strings.Repeat("a", 9000): "9000 bytes", strings.Repeat("(.{0,999})", 11): "terms",
	} {
		resp := kafkatest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](ann, subscribeByPattern(pattern))
		kafkatest.WantCode(t, cause, resp.ErrorCode, kerr.InvalidRegularExpression)
		if !strings.Contains(*resp.ErrorMessage, cause) {
			t.Errorf("the refusal is %q, and does not say %q", *resp.ErrorMessage, cause)
		}
	}
	wantTarget("ab", "ad")

	_, err := users.RemoveACLs(ctx, annMay("read topic ab"))
	noError(t, err)
	wantTarget("ad")
	kafkatest.WantCode(t, "describing a member that still holds the topic", describe(ann).ErrorCode, kerr.TopicAuthorizationFailed)

	asAnn, err := client.New(client.Config{Brokers: []string{admin.Address}, User: "ann", Password: password})
	noError(t, err)
	defer asAnn.Close()
	if groups, err := asAnn.Groups(ctx); err != nil || len(groups) != 1 || groups[0].State != "Unknown" {
		t.Errorf("her groups are %+v: %v", groups, err)
	}
}
