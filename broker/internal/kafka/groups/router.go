package groups

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator"
	"github.com/ebb/ebb/broker/internal/coordinator/group"
	"github.com/ebb/ebb/broker/internal/coordinator/shard"
	"github.com/ebb/ebb/broker/internal/forward"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/fresh"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// clientsForgetAfter is the time within which consumers refresh their list of nodes.
const clientsForgetAfter = 5 * time.Minute

// Router gives a request to this node's coordinator, or forwards it to the one that has taken its group over.
// Only the requests of members are forwarded. Tools look the coordinator up for each of theirs.
type Router struct {
	Local     *coordinator.Coordinator
	Forwarder *forward.Forwarder
	Metadata  *fresh.Metadata
}

// ask sets a request on its way. A connection's requests take effect in their order, here or there.
func (r *Router) ask(ctx context.Context, caller access.Caller, req kmsg.Request) conn.Wait {
	from := coordinator.Sender{Client: group.Client{ID: caller.ClientID, Host: "/" + caller.Host}, User: caller.User()}
	name, forwardable := memberGroup(req)
	if !forwardable {
		return r.Local.Handle(ctx, from, req)
	}
	id := r.Local.PartitionOf(name)
	message := encode(from, req) // Its frame is gone once this returns.
	if r.forwards(caller, id, req) {
		caller.AwaitEarlier()
		resp, err := r.send(ctx, id, req, message)
		if !errors.Is(err, forward.ErrStays) {
			return conn.AtOnce(resp)
		}
	}
	wait := r.Local.Handle(ctx, from, req)
	return func() kmsg.Response {
		resp := wait()
		// The request may have been waiting here when the group was handed over.
		if notCoordinator(resp) && r.forwards(caller, id, req) {
			resp, _ = r.send(ctx, id, req, message)
		}
		return resp
	}
}

func (r *Router) forwards(caller access.Caller, id ids.Partition, req kmsg.Request) bool {
	handedOver, ok := r.Forwarder.Since(id)
	if !ok {
		return false
	}
	now := time.Now()
	goneLately := func(n *metadata.Node) bool { return n.Stopping && (n.Up || now.Sub(n.DownSince) < clientsForgetAfter) }
	calm := !slices.ContainsFunc(r.Metadata.State().Nodes, goneLately)
	return caller.Client.ForwardsGroup(kmsg.Key(req.Key()), calm, handedOver, now)
}

func encode(from coordinator.Sender, req kmsg.Request) []byte {
	message := kbin.AppendInt16(nil, req.Key())
	message = kbin.AppendInt16(message, req.GetVersion())
	message = kbin.AppendCompactString(message, from.ID)
	message = kbin.AppendCompactString(message, from.Host)
	message = kbin.AppendCompactString(message, from.User)
	return req.AppendTo(message)
}

// send forwards a request. With an error it returns the refusal that a former coordinator gives after a crash.
func (r *Router) send(ctx context.Context, id ids.Partition, req kmsg.Request, message []byte) (kmsg.Response, error) {
	answer, err := r.Forwarder.Send(ctx, shard.MaxHold, id, forward.Group, message)
	resp := req.ResponseKind()
	if err == nil {
		err = resp.ReadFrom(answer)
	}
	if err != nil {
		return coordinator.Refusal(req, kerr.NotCoordinator), err
	}
	return resp, nil
}

// ServeForwarded is the side of the coordinator that has taken over. The former one has checked the client's rights.
func (r *Router) ServeForwarded(ctx context.Context, request []byte) ([]byte, error) {
	head := kbin.Reader{Src: request}
	key := head.Int16()
	version := head.Int16()
	from := coordinator.Sender{Client: group.Client{ID: head.CompactString(), Host: head.CompactString()}, User: head.CompactString()}
	req := kmsg.RequestForKey(key)
	if req == nil || !head.Ok() {
		return nil, fmt.Errorf("%w: a forwarded request has no header", conn.ErrProtocol)
	}
	req.SetVersion(version)
	if err := req.ReadFrom(head.Src); err != nil {
		return nil, err
	}
	if _, ok := memberGroup(req); !ok {
		return nil, fmt.Errorf("%w: %s is never forwarded", conn.ErrProtocol, kmsg.NameForKey(key))
	}
	resp := r.Local.Handle(ctx, from, req)()
	if notCoordinator(resp) {
		return nil, nil
	}
	return resp.AppendTo(nil), nil
}

// memberGroup returns the group of a request that members send.
func memberGroup(req kmsg.Request) (string, bool) {
	switch req := req.(type) {
	case *kmsg.JoinGroupRequest:
		return req.Group, true
	case *kmsg.SyncGroupRequest:
		return req.Group, true
	case *kmsg.HeartbeatRequest:
		return req.Group, true
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return req.Group, true
	case *kmsg.LeaveGroupRequest:
		return req.Group, true
	case *kmsg.OffsetCommitRequest:
		return req.Group, true
	case *kmsg.TxnOffsetCommitRequest:
		return req.Group, true
	case *kmsg.OffsetFetchRequest:
		if req.Version < firstWithManyGroups {
			return req.Group, true
		}
		if len(req.Groups) == 1 {
			return req.Groups[0].Group, true
		}
	}
	return "", false
}

// notCoordinator reports whether a member's request was turned away. A coordinator that has just lost its group may have
// stored its effect all the same. It is then repeated, as the protocol has every client do on this code.
func notCoordinator(resp kmsg.Response) bool {
	var code int16
	switch resp := resp.(type) {
	case *kmsg.JoinGroupResponse:
		code = resp.ErrorCode
	case *kmsg.SyncGroupResponse:
		code = resp.ErrorCode
	case *kmsg.HeartbeatResponse:
		code = resp.ErrorCode
	case *kmsg.ConsumerGroupHeartbeatResponse:
		code = resp.ErrorCode
	case *kmsg.LeaveGroupResponse:
		code = resp.ErrorCode
	case *kmsg.OffsetCommitResponse:
		code = OffsetCommit{}.FirstCode(resp)
	case *kmsg.TxnOffsetCommitResponse:
		code = TxnOffsetCommit{}.FirstCode(resp)
	case *kmsg.OffsetFetchResponse:
		code = OffsetFetch{}.FirstCode(resp)
	}
	return code == kerr.NotCoordinator.Code
}
