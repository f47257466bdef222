package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/buffer"
)

// endpoint is how one API is served.
type endpoint struct {
	key      kmsg.Key
	min, max int16
	maxFrame int
	handler
	// shape is nil for a request without lists.
	shape shape

	flexibleFrom int16
}

// handler starts a request, on its connection's reader. A nil reply means that
// no answer is due; an error closes the connection.
type handler struct {
	serve func(*session, context.Context, request) (reply, error)
	// pipelined requests start while earlier ones still wait. The others start
	// once those are answered, and so see their effects.
	pipelined bool
	// inPlace requests are not decoded into memory of their own, and are done
	// with their frame when serve returns.
	inPlace bool
}

// table holds the endpoints by key. It is all that ApiVersions advertises.
type table []*endpoint

func newTable() table {
	var t table
	shapes := shapes()
	add := func(key kmsg.Key, minVersion, maxVersion int16, maxFrame int, h handler) {
		e := &endpoint{key: key, min: minVersion, max: maxVersion, maxFrame: maxFrame, handler: h, shape: shapes[key]}
		for req := key.Request(); e.flexibleFrom <= maxVersion; e.flexibleFrom++ {
			if req.SetVersion(e.flexibleFrom); req.IsFlexible() {
				break
			}
		}
		t = append(t, make(table, max(int(key)+1-len(t), 0))...)
		t[key] = e
	}
	toGroups := handler{serve: (*session).groupRequest, pipelined: true}

	// Produce refuses versions below 3, but librdkafka compresses only if it sees version 0.
	add(kmsg.Produce, 0, 13, maxProduceFrame, handler{serve: (*session).produce, pipelined: true, inPlace: true})
	add(kmsg.Fetch, 4, 17, maxListFrame, handler{serve: (*session).fetch})
	add(kmsg.ListOffsets, 1, 7, maxListFrame, plain((*session).listOffsets))
	add(kmsg.Metadata, 0, 13, maxListFrame, plain((*session).metadata))
	add(kmsg.OffsetCommit, 2, 9, maxListFrame, toGroups)
	add(kmsg.OffsetFetch, 1, 9, maxListFrame, toGroups)
	add(kmsg.FindCoordinator, 0, 4, maxListFrame, plain((*session).findCoordinator))
	add(kmsg.JoinGroup, 0, 9, maxListFrame, toGroups)
	add(kmsg.Heartbeat, 0, 4, maxSmallFrame, toGroups)
	add(kmsg.LeaveGroup, 0, 5, maxListFrame, toGroups)
	add(kmsg.SyncGroup, 0, 5, maxListFrame, toGroups)
	add(kmsg.DescribeGroups, 0, 5, maxListFrame, toGroups)
	add(kmsg.ListGroups, 0, 5, maxSmallFrame, toGroups)
	add(kmsg.SASLHandshake, 0, 1, maxLoginFrame, plain((*session).saslHandshake))
	add(kmsg.ApiVersions, 0, 4, maxSmallFrame, handler{serve: (*session).apiVersions})
	add(kmsg.CreateTopics, 0, 7, maxListFrame, plain((*session).createTopics))
	add(kmsg.DeleteTopics, 0, 6, maxListFrame, plain((*session).deleteTopics))
	add(kmsg.DeleteRecords, 0, 2, maxListFrame, plain((*session).deleteRecords))
	add(kmsg.InitProducerID, 0, 4, maxSmallFrame, plain((*session).initProducerID))
	add(kmsg.OffsetForLeaderEpoch, 2, 4, maxListFrame, plain((*session).offsetForLeaderEpoch))
	add(kmsg.DescribeACLs, 1, 3, maxSmallFrame, plain((*session).describeACLs))
	add(kmsg.CreateACLs, 1, 3, maxAccessFrame, plain((*session).createACLs))
	add(kmsg.DeleteACLs, 1, 3, maxAccessFrame, plain((*session).deleteACLs))
	add(kmsg.DescribeConfigs, 0, 4, maxListFrame, plain((*session).describeConfigs))
	add(kmsg.AlterConfigs, 0, 2, maxListFrame, plain((*session).alterConfigs))
	add(kmsg.DescribeLogDirs, 1, 4, maxListFrame, plain((*session).describeLogDirs))
	add(kmsg.SASLAuthenticate, 0, 2, maxLoginFrame, plain((*session).saslAuthenticate))
	add(kmsg.CreatePartitions, 0, 3, maxListFrame, plain((*session).createPartitions))
	add(kmsg.DeleteGroups, 0, 2, maxListFrame, toGroups)
	add(kmsg.ElectLeaders, 0, 2, maxListFrame, plain((*session).electLeaders))
	add(kmsg.IncrementalAlterConfigs, 0, 1, maxListFrame, plain((*session).incrementalAlterConfigs))
	add(kmsg.AlterPartitionAssignments, 0, 1, maxListFrame, plain((*session).alterReassignments))
	add(kmsg.ListPartitionReassignments, 0, 0, maxListFrame, plain((*session).listReassignments))
	add(kmsg.OffsetDelete, 0, 0, maxListFrame, toGroups)
	add(kmsg.DescribeClientQuotas, 0, 1, maxSmallFrame, plain((*session).describeQuotas))
	add(kmsg.DescribeUserSCRAMCredentials, 0, 0, maxAccessFrame, plain((*session).describeUsers))
	add(kmsg.AlterUserSCRAMCredentials, 0, 0, maxAccessFrame, plain((*session).alterUsers))
	add(kmsg.DescribeCluster, 0, 2, maxSmallFrame, plain((*session).describeCluster))
	return t
}

func (t table) find(key kmsg.Key) *endpoint {
	if key < 0 || int(key) >= len(t) {
		return nil
	}
	return t[key]
}

func (e *endpoint) serves(version int16) bool { return version >= e.min && version <= e.max }

// cost is the memory that a frame of this size is charged with.
func (e *endpoint) cost(size int) int {
	if e.inPlace {
		return buffer.Size(size)
	}
	return size * decodedPerFrameByte
}

// plain makes a handler of a function that has its answer when it returns.
func plain[Req kmsg.Request, Resp kmsg.Response](answer func(*session, context.Context, Req) Resp) handler {
	return handler{serve: func(s *session, ctx context.Context, r request) (reply, error) {
		req, err := r.decode()
		if err != nil {
			return nil, err
		}
		s.serving.answer, err = s.roomForAnswer(ctx, answerCost(s.cfg.Metadata.State(), req))
		if err != nil {
			return nil, err
		}
		resp := answer(s, ctx, req.(Req))
		resp.SetVersion(r.version)
		return answered{resp}, nil
	}}
}

// answered is a reply with nothing to wait for.
type answered struct{ resp kmsg.Response }

func (answered) ready() bool { return true }

func (a answered) finish(ctx context.Context, h header, out *output) error {
	shiftAnswer(out.session.cfg.Metadata.State(), a.resp)
	if err := out.prepare(ctx, groupAnswerSize(a.resp)); err != nil {
		return err
	}
	return out.add(h, a.resp)
}
