package admin

import (
	"cmp"
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/units"
)

// AlterQuotas makes all the changes to one quota or none. It refuses a limit that ebb would not enforce.
type AlterQuotas struct{ Cluster }

func (AlterQuotas) Shape() shape.Shape {
	entity := shape.List(shape.PerName, shape.Text, shape.Text)
	ops := shape.List(shape.PerName, shape.Text, shape.Int64, shape.Int8)
	return shape.Struct(shape.List(shape.PerName, entity, ops), shape.Int8)
}

func (AlterQuotas) AnswerCost(*kmsg.AlterClientQuotasRequest) int { return 0 }

func (h AlterQuotas) Answer(ctx context.Context, caller access.Caller, req *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	h.Metadata.Fresh(ctx)
	denied := caller.Need(access.AlterConfigs, metadata.Whole())
	changes := make([]change, len(req.Entries))
	// An entity that is invalid repeats no other.
	type mention struct {
		subject metadata.Subject
		invalid *change
	}
	mentions := make([]mention, len(req.Entries))
	for i, entry := range req.Entries {
		subject, badSubject := subjectOf(entry.Entity)
		command, badRates := quotaChange(subject, entry.Ops)
		changes[i] = change{command: metadata.Command{ChangeQuota: command}, err: cmp.Or(denied, badSubject, badRates)}
		mentions[i].subject = subject
		if badSubject != nil {
			mentions[i].invalid = &changes[i]
		}
	}
	refuseRepeats(changes, func(i int) mention { return mentions[i] })
	h.commit(ctx, changes, req.ValidateOnly)

	resp := &kmsg.AlterClientQuotasResponse{Entries: make([]kmsg.AlterClientQuotasResponseEntry, len(changes))}
	for i, entry := range req.Entries {
		result := &resp.Entries[i]
		result.ErrorCode, result.ErrorMessage = h.Codes.Status(changes[i].err)
		for _, part := range entry.Entity {
			result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
	}
	return resp
}

func (AlterQuotas) FirstCode(resp *kmsg.AlterClientQuotasResponse) int16 {
	var code int16
	for _, e := range resp.Entries {
		code = cmp.Or(code, e.ErrorCode)
	}
	return code
}

func subjectOf(entity []kmsg.AlterClientQuotasRequestEntryEntity) (metadata.Subject, error) {
	var subject metadata.Subject
	fields := map[string]*string{userEntity: &subject.User, clientEntity: &subject.ClientID}
	for _, part := range entity {
		field := fields[part.Type]
		switch {
		case field == nil:
			return subject, codes.Refuse(kerr.InvalidRequest, "ebb has quotas by user and client-id, and none by %.100q", part.Type)
		case *field != "":
			return subject, codes.Refuse(kerr.InvalidRequest, "the entity has more than one %s", part.Type)
		case part.Name == nil:
			*field = metadata.Any
		case *part.Name == "" || *part.Name == metadata.Any:
			return subject, codes.Refuse(kerr.InvalidRequest, "%q cannot be a %s's name; the default entity stands for all", *part.Name, part.Type)
		default:
			*field = *part.Name
		}
	}
	return subject, nil
}

func quotaChange(subject metadata.Subject, ops []kmsg.AlterClientQuotasRequestEntryOp) (*metadata.ChangeQuota, error) {
	c := &metadata.ChangeQuota{Subject: subject}
	seen := map[string]bool{}
	for _, op := range ops {
		if seen[op.Key] {
			return nil, codes.Refuse(kerr.InvalidRequest, "%.100q is named more than once", op.Key)
		}
		seen[op.Key] = true
		var err error
		switch {
		case op.Key == produceRate:
			c.Produce, err = rateOf(op)
		case op.Key == consumeRate:
			c.Consume, err = rateOf(op)
		case !op.Remove:
			err = codes.Refuse(kerr.InvalidRequest, "ebb has no quota %.100q; it limits %s and %s", op.Key, produceRate, consumeRate)
		}
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// rateOf takes the highest rate that Kafka allows for none at all.
func rateOf(op kmsg.AlterClientQuotasRequestEntryOp) (*int64, error) {
	whole := op.Value >= 1 && op.Value == math.Trunc(op.Value)
	switch {
	case op.Remove:
		return new(int64), nil
	case !whole || op.Value > math.MaxInt64:
		return nil, codes.Refuse(kerr.InvalidRequest, "%s=%v: use a whole number of bytes a second, from 1 to 2^63-1", op.Key, op.Value)
	case op.Value == math.MaxInt64:
		return new(int64(units.Unlimited)), nil
	}
	return new(int64(op.Value)), nil
}
