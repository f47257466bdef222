package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// DescribeQuotas has none to describe, but kafka-configs asks before it shows a user.
type DescribeQuotas struct{ Codes *codes.Reporter }

func (DescribeQuotas) Shape() shape.Shape {
	return shape.Struct(shape.List(shape.PerName, shape.Text, shape.Int8, shape.Text), shape.Int8)
}

func (DescribeQuotas) AnswerCost(*kmsg.DescribeClientQuotasRequest) int { return 0 }

func (h DescribeQuotas) Answer(
	_ context.Context, caller access.Caller, _ *kmsg.DescribeClientQuotasRequest,
) *kmsg.DescribeClientQuotasResponse {
	resp := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
	resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(caller.Need(access.DescribeConfigs, metadata.Whole()))
	return resp
}

func (DescribeQuotas) FirstCode(resp *kmsg.DescribeClientQuotasResponse) int16 { return resp.ErrorCode }
