package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/auth"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/shape"
	"github.com/ebb/ebb/internal/metadata"
)

// AlterUsers makes all of one user's changes or none. Unlike Kafka it takes both
// mechanisms at once, so that no old password outlives a change.
type AlterUsers struct{ Cluster }

func (AlterUsers) Shape() shape.Shape {
	deletions := shape.List(shape.PerName, shape.Text, shape.Int8)
	upsertions := shape.List(shape.PerName, shape.Text, shape.Int8, shape.Int32, shape.Blob, shape.Blob)
	return shape.Struct(deletions, upsertions)
}

func (AlterUsers) AnswerCost(*kmsg.AlterUserSCRAMCredentialsRequest) int { return 0 }

func (h AlterUsers) Answer(
	ctx context.Context, caller access.Caller, req *kmsg.AlterUserSCRAMCredentialsRequest,
) *kmsg.AlterUserSCRAMCredentialsResponse {
	ctx, cancel := context.WithTimeout(ctx, conn.DefaultTimeout)
	defer cancel()
	_, denied := h.manageAccess(ctx, caller, access.Alter)
	changes := userChanges(req, denied)
	h.commit(ctx, changes, false)

	resp := &kmsg.AlterUserSCRAMCredentialsResponse{Results: make([]kmsg.AlterUserSCRAMCredentialsResponseResult, len(changes))}
	for i, c := range changes {
		resp.Results[i].User = c.command.ChangeAccess.User
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = h.Codes.Status(credentialError(c.err))
	}
	return resp
}

func (AlterUsers) FirstCode(resp *kmsg.AlterUserSCRAMCredentialsResponse) int16 {
	var code int16
	for _, r := range resp.Results {
		code = cmp.Or(code, r.ErrorCode)
	}
	return code
}

// userChanges returns one change for each user that a request names. If denied is set, each has that error.
func userChanges(req *kmsg.AlterUserSCRAMCredentialsRequest, denied error) []change {
	type subject struct {
		user      string
		mechanism metadata.Mechanism
	}
	var changes []change
	places := map[string]int{}
	seen := map[subject]bool{}
	changeOf := func(user string, m metadata.Mechanism) *change {
		if _, listed := places[user]; !listed {
			places[user] = len(changes)
			changes = append(changes, change{command: metadata.Command{ChangeAccess: &metadata.ChangeAccess{User: user}}, err: denied})
		}
		c := &changes[places[user]]
		if m != metadata.SHA256 && m != metadata.SHA512 {
			c.err = cmp.Or(c.err, codes.Refuse(kerr.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", m))
		} else if seen[subject{user, m}] {
			c.err = cmp.Or(c.err, codes.Refuse(kerr.DuplicateResource, "the request names the credential more than once"))
		}
		seen[subject{user, m}] = true
		return c
	}
	for _, d := range req.Deletions {
		m := metadata.Mechanism(d.Mechanism)
		c := changeOf(d.Name, m)
		c.command.ChangeAccess.Drop = append(c.command.ChangeAccess.Drop, m)
	}
	for _, u := range req.Upsertions {
		m := metadata.Mechanism(u.Mechanism)
		c := changeOf(u.Name, m)
		credential, err := auth.FromSalted(m, u.Iterations, bytes.Clone(u.Salt), u.SaltedPassword)
		if err != nil {
			c.err = cmp.Or(c.err, codes.Refuse(kerr.UnacceptableCredential, "%v", err))
		}
		c.command.ChangeAccess.Set = append(c.command.ChangeAccess.Set, credential)
	}
	return changes
}

// credentialError gives a refusal the code that it has in this API.
func credentialError(err error) error {
	refused, ok := errors.AsType[*metadata.Error](err)
	switch {
	case ok && refused.Kind == metadata.NotFound:
		return codes.Refuse(kerr.ResourceNotFound, "%v", err)
	case ok && refused.Kind == metadata.Invalid:
		return codes.Refuse(kerr.UnacceptableCredential, "%v", err)
	}
	return err
}
