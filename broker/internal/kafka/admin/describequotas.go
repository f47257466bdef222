package admin

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// These are Kafka's names for the parts of a quota's subject, and for its rates.
const (
	userEntity   = "user"
	clientEntity = "client-id"
	ipEntity     = "ip"

	produceRate = "producer_byte_rate"
	consumeRate = "consumer_byte_rate"
)

// perDescribedQuota is the memory of one quota in an answer, built and encoded.
const perDescribedQuota = 1 << 10

type (
	entityPart  = kmsg.DescribeClientQuotasResponseEntryEntity
	quotaFilter = kmsg.DescribeClientQuotasRequestComponent
)

// DescribeQuotas lists the quotas that pass some filters. It is served at every level, since kafka-configs asks before it shows a user.
type DescribeQuotas struct{ Cluster }

func (DescribeQuotas) Shape() shape.Shape {
	return shape.Struct(shape.List(shape.PerName, shape.Text, shape.Int8, shape.Text), shape.Int8)
}

func (h DescribeQuotas) AnswerCost(*kmsg.DescribeClientQuotasRequest) int {
	return perDescribedQuota * len(h.Metadata.State().Quotas)
}

func (h DescribeQuotas) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.DescribeClientQuotasRequest,
) *kmsg.DescribeClientQuotasResponse {
	state := h.Metadata.Fresh(ctx)
	resp := &kmsg.DescribeClientQuotasResponse{}
	err := cmp.Or(caller.Need(access.DescribeConfigs, metadata.Whole()), checkQuotaFilters(req.Components))
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for _, q := range state.Quotas {
		entity := entityOf(q.Subject)
		fails := func(f quotaFilter) bool { return !passes(entity, f) }
		hasOtherParts := len(entity) > len(req.Components)
		if slices.ContainsFunc(req.Components, fails) || req.Strict && hasOtherParts {
			continue
		}
		resp.Entries = append(resp.Entries, kmsg.DescribeClientQuotasResponseEntry{Entity: entity, Values: ratesOf(q)})
	}
	return resp
}

func (DescribeQuotas) FirstCode(resp *kmsg.DescribeClientQuotasResponse) int16 { return resp.ErrorCode }

func checkQuotaFilters(filters []quotaFilter) error {
	seen := map[string]bool{}
	for _, f := range filters {
		exact := f.MatchType == kmsg.QuotasMatchTypeExact
		switch {
		case f.EntityType == "" || seen[f.EntityType]:
			return codes.Refuse(kerr.InvalidRequest, "each filter needs an entity type of its own, and one has %.100q", f.EntityType)
		case f.EntityType != userEntity && f.EntityType != clientEntity && f.EntityType != ipEntity:
			return codes.Refuse(kerr.UnsupportedVersion, "there is no entity type %.100q", f.EntityType)
		case f.MatchType < kmsg.QuotasMatchTypeExact || f.MatchType > kmsg.QuotasMatchTypeAny:
			return codes.Refuse(kerr.InvalidRequest, "there is no match type %d", f.MatchType)
		case exact != (f.Match != nil):
			return codes.Refuse(kerr.InvalidRequest, "an exact match needs a name, and no other match takes one")
		}
		seen[f.EntityType] = true
	}
	if seen[ipEntity] && len(seen) > 1 {
		return codes.Refuse(kerr.InvalidRequest, "a filter on ip cannot be combined with another")
	}
	return nil
}

func passes(entity []entityPart, f quotaFilter) bool {
	i := slices.IndexFunc(entity, func(p entityPart) bool { return p.Type == f.EntityType })
	switch {
	case i < 0:
		return false
	case f.MatchType == kmsg.QuotasMatchTypeExact:
		return entity[i].Name != nil && *entity[i].Name == *f.Match
	case f.MatchType == kmsg.QuotasMatchTypeDefault:
		return entity[i].Name == nil
	}
	return true
}

// entityOf writes a subject as Kafka does, where a null name is the default.
func entityOf(s metadata.Subject) []entityPart {
	var parts []entityPart
	add := func(kind, name string) {
		switch name {
		case "":
		case metadata.Any:
			parts = append(parts, entityPart{Type: kind})
		default:
			parts = append(parts, entityPart{Type: kind, Name: &name})
		}
	}
	add(userEntity, s.User)
	add(clientEntity, s.ClientID)
	return parts
}

func ratesOf(q metadata.Quota) []kmsg.DescribeClientQuotasResponseEntryValue {
	var values []kmsg.DescribeClientQuotasResponseEntryValue
	add := func(key string, rate int64) {
		if rate == units.Unlimited {
			rate = math.MaxInt64
		}
		if rate != 0 {
			values = append(values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: float64(rate)})
		}
	}
	add(produceRate, q.Produce)
	add(consumeRate, q.Consume)
	return values
}
