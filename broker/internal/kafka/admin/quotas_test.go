package admin_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/kafkatest"
)

type quotaOp = kmsg.AlterClientQuotasRequestEntryOp

// alterDefaultQuota changes the quota of the default entity of a type.
func alterDefaultQuota(c *kafkatest.Conn, entity string, ops ...quotaOp) int16 {
	entry := kmsg.AlterClientQuotasRequestEntry{Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entity}}, Ops: ops}
	req := &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
	return kafkatest.Ask[*kmsg.AlterClientQuotasResponse](c, req).Entries[0].ErrorCode
}

func TestAQuotaThrottlesAnOpenConnectionUntilItIsRemoved(t *testing.T) {
	c := kafkatest.StartNodes(t, 1)[0]
	topic := c.Create("t", nil, []int32{1})
	for range 3 {
		c.Produce(topic.Produce(0, kafkatest.BatchOf(10_000)))
	}
	limit := quotaOp{Key: "consumer_byte_rate", Value: 100}
	kafkatest.WantCode(t, "by address", alterDefaultQuota(c, "ip", limit), kerr.InvalidRequest)
	kafkatest.WantCode(t, "with another key", alterDefaultQuota(c, "user", limit, quotaOp{Key: "request_percentage", Value: 5}), kerr.InvalidRequest)
	describe := func() []kmsg.DescribeClientQuotasResponseEntry {
		return kafkatest.Ask[*kmsg.DescribeClientQuotasResponse](c, &kmsg.DescribeClientQuotasRequest{}).Entries
	}
	if quotas := describe(); len(quotas) > 0 {
		t.Errorf("the refusals have left %+v", quotas)
	}

	kafkatest.WantCode(t, "set", alterDefaultQuota(c, "user", limit), nil)
	if quotas := describe(); len(quotas) != 1 || quotas[0].Entity[0].Name != nil || quotas[0].Values[0].Value != limit.Value {
		t.Errorf("the quotas are %+v", quotas)
	}
	fetch := func(wantBatches int, wantPause int32) {
		t.Helper()
		resp := kafkatest.Ask[*kmsg.FetchResponse](c, topic.Fetch(0, 0))
		if batches := len(resp.Topics[0].Partitions[0].RecordBatches) / 10_000; batches != wantBatches || resp.ThrottleMillis != wantPause {
			t.Errorf("got %d batches and a pause of %d ms", batches, resp.ThrottleMillis)
		}
	}
	fetch(1, 4000)
	kafkatest.WantCode(t, "remove", alterDefaultQuota(c, "user", quotaOp{Key: limit.Key, Remove: true}), nil)
	fetch(3, 0)
}
