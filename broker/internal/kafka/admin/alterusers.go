package kafka

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/internal/metadata"
)

// describeQuotas has none to describe, but kafka-configs asks before it shows a user.
func (s *session) describeQuotas(context.Context, *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	resp := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
	resp.ErrorCode, resp.ErrorMessage = s.status(s.need(opDescribeConfigs, metadata.Whole()))
	return resp
}

func (s *session) describeUsers(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest) *kmsg.DescribeUserSCRAMCredentialsResponse {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	state, err := s.manageAccess(ctx, opDescribe)
	if resp.ErrorCode, resp.ErrorMessage = s.status(err); err != nil {
		return resp
	}
	if len(req.Users) == 0 {
		for _, u := range state.Users {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: u.Name})
		}
	}
	for _, asked := range req.Users {
		r := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: asked.Name}
		if u := state.User(asked.Name); u == nil {
			r.ErrorCode, r.ErrorMessage = s.status(refuse(kerr.ResourceNotFound, "there is no user %.100q", asked.Name))
		} else {
			for _, c := range u.Credentials {
				r.CredentialInfos = append(r.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(c.Mechanism), Iterations: c.Iterations})
			}
		}
		resp.Results = append(resp.Results, r)
	}
	return resp
}

// alterUsers makes all of one user's changes or none. Unlike Kafka it takes both
// mechanisms at once, so that no old password outlives a change.
func (s *session) alterUsers(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest) *kmsg.AlterUserSCRAMCredentialsResponse {
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	_, denied := s.manageAccess(ctx, opAlter)
	type subject struct {
		user      string
		mechanism metadata.Mechanism
	}
	var changes []change
	places, seen := map[string]int{}, map[subject]bool{}
	changeOf := func(user string, m metadata.Mechanism) *change {
		if _, listed := places[user]; !listed {
			places[user] = len(changes)
			changes = append(changes, change{command: metadata.Command{ChangeAccess: &metadata.ChangeAccess{User: user}}, err: denied})
		}
		c := &changes[places[user]]
		if m != metadata.SHA256 && m != metadata.SHA512 {
			c.err = cmp.Or(c.err, refuse(kerr.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", m))
		} else if seen[subject{user, m}] {
			c.err = cmp.Or(c.err, refuse(kerr.DuplicateResource, "the request names the credential more than once"))
		}
		seen[subject{user, m}] = true
		return c
	}
	for _, d := range req.Deletions {
		access := changeOf(d.Name, metadata.Mechanism(d.Mechanism)).command.ChangeAccess
		access.Drop = append(access.Drop, metadata.Mechanism(d.Mechanism))
	}
	for _, u := range req.Upsertions {
		c := changeOf(u.Name, metadata.Mechanism(u.Mechanism))
		credential, err := auth.FromSalted(metadata.Mechanism(u.Mechanism), u.Iterations, bytes.Clone(u.Salt), u.SaltedPassword)
		if err != nil {
			c.err = cmp.Or(c.err, refuse(kerr.UnacceptableCredential, "%v", err))
		}
		c.command.ChangeAccess.Set = append(c.command.ChangeAccess.Set, credential)
	}
	s.commit(ctx, changes, false)

	resp := &kmsg.AlterUserSCRAMCredentialsResponse{Results: make([]kmsg.AlterUserSCRAMCredentialsResponseResult, len(changes))}
	for i, c := range changes {
		resp.Results[i].User = c.command.ChangeAccess.User
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = s.status(credentialError(c.err))
	}
	return resp
}

// credentialError gives a refusal the code that it has in this API.
func credentialError(err error) error {
	switch refused, ok := errors.AsType[*metadata.Error](err); {
	case ok && refused.Kind == metadata.NotFound:
		return refuse(kerr.ResourceNotFound, "%v", err)
	case ok && refused.Kind == metadata.Invalid:
		return refuse(kerr.UnacceptableCredential, "%v", err)
	}
	return err
}
