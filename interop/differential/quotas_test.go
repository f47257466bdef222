//go:build differential

package differential

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	quotaOp     = kmsg.AlterClientQuotasRequestEntryOp
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
)

const produceRate, consumeRate = "producer_byte_rate", "consumer_byte_rate"

// alterQuota takes an entity such as "user=ann client-id", in which a type without a name is the default.
func alterQuota(entity string, ops ...quotaOp) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for part := range strings.FieldsSeq(entity) {
		kind, name := splitConfig(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func (c *client) alterQuota(step string, req *kmsg.AlterClientQuotasRequest) {
	resp := ask[*kmsg.AlterClientQuotasResponse](c, req)
	for _, e := range resp.Entries {
		slices.SortFunc(e.Entity, func(a, b kmsg.AlterClientQuotasResponseEntryEntity) int { return cmp.Compare(a.Type, b.Type) })
	}
	c.note(step, resp)
}

// dropQuotas leaves none for the next scenario.
func (c *client) dropQuotas(entities ...string) {
	for _, entity := range entities {
		ask[*kmsg.AlterClientQuotasResponse](c, alterQuota(entity, quotaOp{Key: produceRate, Remove: true}, quotaOp{Key: consumeRate, Remove: true}))
	}
	c.settle()
}

func (c *client) describeQuotas(step string, strict bool, filters ...quotaFilter) {
	resp := ask[*kmsg.DescribeClientQuotasResponse](c, &kmsg.DescribeClientQuotasRequest{Components: filters, Strict: strict})
	for _, e := range resp.Entries {
		slices.SortFunc(e.Entity, func(a, b kmsg.DescribeClientQuotasResponseEntryEntity) int { return cmp.Compare(a.Type, b.Type) })
		slices.SortFunc(e.Values, func(a, b kmsg.DescribeClientQuotasResponseEntryValue) int { return cmp.Compare(a.Key, b.Key) })
	}
	// No two quotas of a scenario have the same first rate.
	slices.SortFunc(resp.Entries, func(a, b kmsg.DescribeClientQuotasResponseEntry) int {
		return cmp.Compare(a.Values[0].Value, b.Values[0].Value)
	})
	c.note(step, resp)
}

func describeQuotasScenario(c *client) {
	const exact, byDefault, anyName = 0, 1, 2
	filter := func(kind string, match kmsg.QuotasMatchType, name *string) quotaFilter {
		return quotaFilter{EntityType: kind, MatchType: match, Match: name}
	}
	c.describeQuotas("none", false)
	entities := []string{"user=ann", "user=ann client-id=app", "user=ann client-id", "user", "user client-id=app", "client-id=app", "client-id"}
	for i, entity := range entities {
		ask[*kmsg.AlterClientQuotasResponse](c, alterQuota(entity, quotaOp{Key: produceRate, Value: float64(1e9 + i)}))
	}
	defer c.dropQuotas(entities...)
	c.settle()
	for mode, strict := range map[string]bool{"strict ": true, "loose ": false} {
		c.describeQuotas(mode+"all", strict)
		c.describeQuotas(mode+"ann", strict, filter("user", exact, new("ann")))
		c.describeQuotas(mode+"bob", strict, filter("user", exact, new("bob")))
		c.describeQuotas(mode+"star", strict, filter("user", exact, new("*")))
		c.describeQuotas(mode+"default user", strict, filter("user", byDefault, nil))
		c.describeQuotas(mode+"any client", strict, filter("client-id", anyName, nil))
		c.describeQuotas(mode+"both", strict, filter("user", anyName, nil), filter("client-id", exact, new("app")))
	}
	c.describeQuotas("ip", false, filter("ip", anyName, nil))
	c.describeQuotas("ip and user", false, filter("ip", anyName, nil), filter("user", anyName, nil))
	c.describeQuotas("unknown type", false, filter("group", anyName, nil))
	c.describeQuotas("empty type", false, filter("", anyName, nil))
	c.describeQuotas("type twice", false, filter("user", anyName, nil), filter("user", byDefault, nil))
	c.describeQuotas("no name", false, filter("user", exact, nil))
	c.describeQuotas("needless name", false, filter("user", byDefault, new("ann")))
	c.describeQuotas("unknown match", false, filter("user", 3, nil))
}

func alterQuotasScenario(c *client) {
	type request = *kmsg.AlterClientQuotasRequest
	validated := func(r request) request { return with(r, func(r request) { r.ValidateOnly = true }) }
	produce := func(rate float64) quotaOp { return quotaOp{Key: produceRate, Value: rate} }
	defer c.dropQuotas("user=ann", "user=bob client-id", "client-id=app")
	c.alterQuota("set", alterQuota("user=ann", produce(1000), quotaOp{Key: consumeRate, Value: 2000}))
	c.alterQuota("change one", alterQuota("user=ann", produce(3000)))
	c.alterQuota("highest", alterQuota("user=bob client-id", produce(math.MaxInt64)))
	c.alterQuota("to remove", alterQuota("client-id=app", produce(5)))
	c.alterQuota("remove", alterQuota("client-id=app", quotaOp{Key: produceRate, Remove: true}))
	c.alterQuota("remove unset", alterQuota("user=ann", quotaOp{Key: "request_percentage", Remove: true}))
	c.alterQuota("no change", alterQuota("user=eve"))
	c.alterQuota("validate", validated(alterQuota("user=eve", produce(1))))
	for step, rate := range map[string]float64{"zero": 0, "negative": -1, "fraction": 1.5, "too high": 1e19, "infinite": math.Inf(1)} {
		c.alterQuota(step, alterQuota("user=eve", produce(rate)))
	}
	c.alterQuota("unknown key", alterQuota("user=eve", produce(1), quotaOp{Key: "no_such", Value: 1}))
	c.alterQuota("key twice", alterQuota("user=eve", produce(1), produce(2)))
	c.alterQuota("no entity", alterQuota("", produce(1)))
	c.alterQuota("empty name", alterQuota("user=", produce(1)))
	c.alterQuota("unknown type", alterQuota("group=g", produce(1)))
	c.alterQuota("twice", validated(with(alterQuota("user=eve", produce(1)), func(r request) { r.Entries = append(r.Entries, r.Entries[0]) })))
	c.alterQuota("request time", validated(alterQuota("user=eve", quotaOp{Key: "request_percentage", Value: 50})))
	c.alterQuota("connections", validated(alterQuota("ip=127.0.0.1", quotaOp{Key: "connection_creation_rate", Value: 50})))
	c.alterQuota("star", validated(alterQuota("user=*", produce(1))))
	c.settle()
	c.describeQuotas("result", false)
}

// describeUsersScenario is what kafka-configs asks after a user's quotas.
func describeUsersScenario(c *client) {
	c.step("all", &kmsg.DescribeUserSCRAMCredentialsRequest{})
	c.step("unknown", &kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: "ann"}}})
}
