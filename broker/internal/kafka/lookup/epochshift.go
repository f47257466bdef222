package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
)

// epochShift translates between a topic's leader epochs and those that clients see.
//
// The epochs of a topic that is created again start at 0. A running consumer ignores them, since
// they are below the one that it knows, and hangs; or it knows epoch 0, keeps its position and
// skips records. So clients see them shifted above the deleted topic's. To them its records were
// truncated away, and they go back to the start. Nothing that is stored holds a shifted epoch.
type epochShift ids.Epoch

func shiftOf(t *metadata.Topic) epochShift {
	if t == nil {
		return 0
	}
	return epochShift(t.Heritage.EpochShift)
}

// shown is an epoch as clients see it.
func (s epochShift) shown(epoch ids.Epoch) int32 {
	if epoch < 0 {
		return int32(ids.NoEpoch)
	}
	return int32(epoch) + int32(s)
}

// own is the inverse of shown, unless the epoch is one of the deleted topic.
func (s epochShift) own(shown int32) (epoch ids.Epoch, former bool) {
	if shown < 0 {
		return ids.NoEpoch, false
	}
	return ids.Epoch(shown - int32(s)), shown < int32(s)
}

// unshiftCommit prepares the epochs of a commit for storage. One of the deleted topic goes below
// NoEpoch. It then reads back as it was sent, and has the group's next consumer check the offset.
func unshiftCommit(state *metadata.State, req *kmsg.OffsetCommitRequest) {
	for _, t := range req.Topics {
		shift := shiftOf(state.Topic(t.Topic))
		for i := 0; shift != 0 && i < len(t.Partitions); i++ {
			epoch, former := shift.own(t.Partitions[i].LeaderEpoch)
			if former {
				epoch += ids.NoEpoch
			}
			t.Partitions[i].LeaderEpoch = int32(epoch)
		}
	}
}

// shiftAnswer shifts the epochs of the answers that are built straight from the metadata or by the coordinator.
func shiftAnswer(state *metadata.State, resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.MetadataResponse:
		for _, t := range resp.Topics {
			shift := shiftOf(state.TopicByID(t.TopicID))
			for i := 0; shift != 0 && i < len(t.Partitions); i++ {
				t.Partitions[i].LeaderEpoch = shift.shown(ids.Epoch(t.Partitions[i].LeaderEpoch))
			}
		}
	case *kmsg.OffsetFetchResponse:
		eachFetchedOffset(resp, func(topic string, epoch *int32, _ *string) {
			shift, stored := shiftOf(state.Topic(topic)), ids.Epoch(*epoch)
			if stored < ids.NoEpoch {
				*epoch = int32(max(stored-ids.NoEpoch+ids.Epoch(shift), ids.NoEpoch))
			} else {
				*epoch = shift.shown(stored)
			}
		})
	}
}

// reservation asks for producer ids, and says that this node shifts epochs.
func reservation(state *metadata.State, self ids.Node, count uint32) metadata.Command {
	shifter := &metadata.Shifter{Node: self, Knows: state.Shifters}
	return metadata.Command{ReserveProducerIDs: &metadata.ReserveProducerIDs{Count: count, Shifter: shifter}}
}

// announceShifting tells the cluster that this node shifts epochs, if it does not know.
func (srv *Server) announceShifting(ctx context.Context) {
	state := srv.cfg.Metadata.State()
	if state.Shifters.Has(srv.cfg.Node) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = srv.cfg.Metadata.Propose(ctx, reservation(state, srv.cfg.Node, 0)) // the next round tries again
}
