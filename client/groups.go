package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// offsetsTopic holds the groups. The leader of each partition coordinates those in it.
const offsetsTopic = "__consumer_offsets"

// Group is a consumer group.
type Group struct {
	Name string `json:"name"`
	// Protocol is classic or consumer.
	Protocol string `json:"protocol"`
	// Epoch and Assignor are set only in the consumer protocol.
	Epoch    int32  `json:"epoch,omitempty"`
	Assignor string `json:"assignor,omitempty"`
	// State is Kafka's: Stable or Empty; PreparingRebalance or CompletingRebalance if classic; Assigning or Reconciling if not.
	// It is Unknown, with no members and a coordinator of -1, if they read a topic that the user may not describe.
	State       string        `json:"state"`
	Coordinator int32         `json:"coordinator"`
	Members     []GroupMember `json:"members"`
	// Lag is the sum over the partitions whose lag is known. A partition's lag counts from the
	// commit, or from its start if that is later. It is 0 in a topic that the members have given up.
	Lag        int64            `json:"lag"`
	Partitions []GroupPartition `json:"partitions"`
	// Pending names the partitions, as orders/3, in which a transaction has an offset of the group. Groups leaves it out.
	Pending []string `json:"pending,omitempty"`
}

// GroupMember is one consumer in a group.
type GroupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"client_id"`
	Host     string `json:"host"`
	// Instance is set for a static member.
	Instance string `json:"instance,omitempty"`
	// Protocol may be classic in a group of the consumer protocol. Only such a group gives its members an Epoch,
	// which is -2 for a static one that has left.
	Protocol string `json:"protocol"`
	Epoch    int32  `json:"epoch,omitempty"`
	// Pattern is the regular expression that the coordinator matches for it.
	Pattern string `json:"pattern,omitempty"`
}

// GroupPartition is a group's progress in one partition. Committed is -1
// without a commit; End and Lag are -1 while the partition is offline.
type GroupPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committed"`
	End       int64  `json:"end"`
	Lag       int64  `json:"lag"`
	// Member is the ID of the member that reads the partition, if one does.
	Member string `json:"member"`
}

// Groups describes every consumer group, by name. It returns ErrUnavailable
// while the list may lack some.
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	listed, err := c.listGroups(ctx)
	if err != nil || len(listed) == 0 {
		return []Group{}, err
	}
	return c.describeGroups(ctx, listed.Groups())
}

// listGroups asks each node for its own groups. A group whose coordinator moves
// meanwhile may be in no answer, so it asks again until none has moved.
func (c *Client) listGroups(ctx context.Context) (kadm.ListedGroups, error) {
	before, err := c.coordinatorEpochs(ctx)
	if err != nil {
		return nil, err
	}
	for {
		listed, err := c.admin.ListGroups(ctx)
		if err != nil {
			return nil, c.kafkaFailure("listing groups", err, "")
		}
		after, err := c.coordinatorEpochs(ctx)
		if err != nil || maps.Equal(before, after) {
			return listed, err
		}
		before = after
	}
}

// coordinatorEpochs returns the leader epoch of each partition that holds groups.
// It fails if one has no leader, since no answer would show that its groups are missing.
func (c *Client) coordinatorEpochs(ctx context.Context) (map[int32]int32, error) {
	offsets, err := c.topicDetail(ctx, offsetsTopic)
	if errors.Is(err, ErrNotFound) || errors.Is(err, ErrDenied) {
		return map[int32]int32{}, nil // There are no groups yet, or this user has no way to know.
	}
	if err != nil {
		return nil, err
	}
	epochs := map[int32]int32{}
	for _, p := range offsets.Partitions.Sorted() {
		if p.Leader < 0 {
			return nil, failf(ErrUnavailable, "some groups cannot be listed: %s/%d is offline, and `ebb status` says why",
				offsetsTopic, p.Partition)
		}
		epochs[p.Partition] = p.LeaderEpoch
	}
	return epochs, nil
}

// findNodes must come before a request about a group. Left to itself, franz-go tries only a few of the given addresses
// for the list of nodes, and may pass over the one that answers each time.
func (c *Client) findNodes(ctx context.Context, group string) error {
	_, err := c.admin.BrokerMetadata(uncached(ctx))
	return c.kafkaFailure(groupSubject(group), err, "")
}

// Group describes one consumer group, or returns ErrNotFound.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	if err := c.findNodes(ctx, name); err != nil {
		return Group{}, err
	}
	groups, err := c.describeGroups(ctx, []string{name})
	if err != nil {
		return Group{}, err
	}
	if len(groups) == 0 {
		return Group{}, c.kafkaFailure(groupSubject(name), kerr.GroupIDNotFound, "")
	}
	groups[0].Pending, err = c.pending(ctx, name)
	return groups[0], err
}

// DeleteGroup forgets a group and its offsets. It is refused while the group
// has members, or offsets that are pending in a transaction.
func (c *Client) DeleteGroup(ctx context.Context, name string) error {
	if err := c.findNodes(ctx, name); err != nil {
		return err
	}
	if err := c.checkNonePending(ctx, name); err != nil {
		return err
	}
	_, err := c.admin.DeleteGroup(ctx, name)
	return c.kafkaFailure(groupSubject(name), err, "")
}

// SeekOptions say where a group goes on reading.
type SeekOptions struct {
	To Position
	// Topics default to those in which the group has committed.
	Topics []string
	// Partitions default to all.
	Partitions []int32
	// DryRun works out the offsets and commits nothing.
	DryRun bool
}

// Seek is the change to a group's offset in one partition. From is -1 where
// there was no commit.
type Seek struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
}

// SeekGroup sets a group's offsets, and creates the group if need be. It is
// refused while the group has members, whose commits would undo it, or offsets that are pending in a transaction.
func (c *Client) SeekGroup(ctx context.Context, group string, opts SeekOptions) ([]Seek, error) {
	if err := c.findNodes(ctx, group); err != nil {
		return nil, err
	}
	if err := c.checkNonePending(ctx, group); err != nil {
		return nil, err
	}
	committed, err := c.committed(ctx, group)
	if err != nil {
		return nil, err
	}
	topics := opts.Topics
	if len(topics) == 0 {
		for tp := range committed {
			topics = append(topics, tp.topic)
		}
	}
	if len(topics) == 0 {
		return nil, failf(ErrNotFound, "%s has no offsets, so its topics must be named", groupSubject(group))
	}
	partitions, err := c.selectPartitions(ctx, slices.Compact(slices.Sorted(slices.Values(topics))), opts.Partitions)
	if err != nil {
		return nil, err
	}
	targets, err := c.resolveStart(ctx, opts.To, ReadCommitted, partitions)
	if err != nil {
		return nil, err
	}
	var commit kadm.Offsets
	seeks := make([]Seek, len(partitions))
	for i, tp := range partitions {
		from, ok := committed[tp]
		if !ok {
			from = -1
		}
		seeks[i] = Seek{tp.topic, tp.partition, from, targets[tp]}
		commit.AddOffset(tp.topic, tp.partition, targets[tp], -1)
	}
	if opts.DryRun {
		err = c.checkEmpty(ctx, group)
	} else {
		err = c.admin.CommitAllOffsets(ctx, group, commit)
	}
	if err != nil {
		return nil, c.kafkaFailure(groupSubject(group), err, "")
	}
	return seeks, nil
}

// checkEmpty foresees the coordinator's refusal of a commit from outside.
func (c *Client) checkEmpty(ctx context.Context, group string) error {
	described, err := c.memberships(ctx, []string{group})
	if m := described[group]; m != nil && len(m.group.Members) > 0 {
		return kerr.NonEmptyGroup
	}
	return err
}

func (c *Client) committed(ctx context.Context, group string) (map[topicPartition]int64, error) {
	fetched, err := c.admin.FetchOffsets(ctx, group)
	if err := cmp.Or(err, fetched.Error()); err != nil {
		return nil, c.kafkaFailure(groupSubject(group), err, "")
	}
	offsets := map[topicPartition]int64{}
	fetched.Each(func(o kadm.OffsetResponse) { offsets[topicPartition{o.Topic, o.Partition}] = o.At })
	maps.DeleteFunc(offsets, func(_ topicPartition, at int64) bool { return at < 0 })
	return offsets, nil
}
