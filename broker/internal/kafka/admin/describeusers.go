package admin

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// DescribeUsers shows which credentials users have. It answers without logins too, since kafka-configs asks when it shows quotas.
type DescribeUsers struct{ Cluster }

func (DescribeUsers) Shape() shape.Shape { return shape.Struct(shape.List(shape.PerName, shape.Text)) }

func (h DescribeUsers) AnswerCost(*kmsg.DescribeUserSCRAMCredentialsRequest) int {
	return conn.PerDescribed * len(h.Metadata.State().Users)
}

func (h DescribeUsers) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.DescribeUserSCRAMCredentialsRequest,
) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	state := h.Metadata.Fresh(ctx)
	if err := caller.Need(access.Describe, metadata.Whole()); err != nil {
		resp.ErrorCode, resp.ErrorMessage = h.Codes.Status(err)
		return resp
	}
	if len(req.Users) == 0 {
		for _, u := range state.Users {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: u.Name})
		}
	}
	for _, asked := range req.Users {
		resp.Results = append(resp.Results, h.describe(state, asked.Name))
	}
	return resp
}

func (DescribeUsers) FirstCode(resp *kmsg.DescribeUserSCRAMCredentialsResponse) int16 {
	code := resp.ErrorCode
	for _, r := range resp.Results {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

func (h DescribeUsers) describe(state *metadata.State, name string) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	r := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
	user := state.User(name)
	if user == nil {
		r.ErrorCode, r.ErrorMessage = h.Codes.Status(codes.Refuse(kerr.ResourceNotFound, "there is no user %.100q", name))
		return r
	}
	for _, c := range user.Credentials {
		r.CredentialInfos = append(r.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
			Mechanism:  int8(c.Mechanism),
			Iterations: c.Iterations,
		})
	}
	return r
}
