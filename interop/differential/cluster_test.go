//go:build differential

package differential

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersionsScenario(c *client) {
	named := func(name string) *kmsg.ApiVersionsRequest {
		return with(kmsg.NewPtrApiVersionsRequest(), func(r *kmsg.ApiVersionsRequest) { r.ClientSoftwareName, r.ClientSoftwareVersion = name, "1.0" })
	}
	resp := ask[*kmsg.ApiVersionsResponse](c, named("differential"))
	c.note("error", resp.ErrorCode)
	c.note("features", len(resp.FinalizedFeatures))
	c.note("bad software name", ask[*kmsg.ApiVersionsResponse](c, named("no spaces")).ErrorCode)

	cluster := ask[*kmsg.MetadataResponse](c, metadata()).ClusterID
	addressed := func(step string, cluster *string, node int32) {
		req := with(named("differential"), func(r *kmsg.ApiVersionsRequest) { r.ClusterID, r.NodeID = cluster, node })
		c.note(step, ask[*kmsg.ApiVersionsResponse](c.other(), req).ErrorCode)
	}
	addressed("this node", cluster, 1)
	addressed("another node", cluster, 2)
	addressed("another cluster", new("other"), 1)
	addressed("no cluster", nil, 1)
	addressed("no node", cluster, -1)

	future := named("differential")
	future.Version = 99
	c.write(encode(future))
	var old kmsg.ApiVersionsResponse
	c.note("future version parses as v0", old.ReadFrom(c.read()) == nil)
	c.note("future version", []int16{old.ErrorCode, int16(len(old.ApiKeys)), old.ApiKeys[0].ApiKey, old.ApiKeys[0].MinVersion})

	raw := func(step string, edit func(frame []byte)) {
		c.write(with(encode(&kmsg.MetadataRequest{Version: 1}), edit))
		c.note(step, c.read() != nil)
	}
	raw("well-formed frame", func([]byte) {})
	raw("unknown API", func(f []byte) { binary.BigEndian.PutUint16(f[4:], 9999) })
	raw("unknown version", func(f []byte) { binary.BigEndian.PutUint16(f[6:], 99) })
	raw("negative size", func(f []byte) { f[0] = 0xff })
	raw("huge size", func(f []byte) { f[0] = 0x7f })
	raw("short body", func(f []byte) { binary.BigEndian.PutUint32(f[len(f)-4:], 5) })
}

func describeClusterScenario(c *client) {
	c.step("brokers", &kmsg.DescribeClusterRequest{EndpointType: 1})
	c.step("operations", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeClusterAuthorizedOperations: true})
	c.step("fenced too", &kmsg.DescribeClusterRequest{EndpointType: 1, IncludeFencedBrokers: true})
	c.step("controllers", &kmsg.DescribeClusterRequest{EndpointType: 2})
	c.step("unknown endpoints", &kmsg.DescribeClusterRequest{EndpointType: 9})
}

func describeLogDirsScenario(c *client) {
	t := c.topic("t", 2, forever)
	c.fill(t, 0, batch(1, 2, 3))
	describe := func(step string, topics []kmsg.DescribeLogDirsRequestTopic) {
		resp := ask[*kmsg.DescribeLogDirsResponse](c, &kmsg.DescribeLogDirsRequest{Topics: topics})
		for i, dir := range resp.Dirs {
			if topics == nil {
				resp.Dirs[i].Topics = slices.DeleteFunc(dir.Topics, func(d kmsg.DescribeLogDirsResponseDirTopic) bool { return d.Topic != t.name })
			}
			for _, d := range resp.Dirs[i].Topics {
				slices.SortFunc(d.Partitions, func(a, b kmsg.DescribeLogDirsResponseDirTopicPartition) int {
					return cmp.Compare(a.Partition, b.Partition)
				})
			}
		}
		c.note(step, resp)
	}
	describe("all", nil)
	describe("none", []kmsg.DescribeLogDirsRequestTopic{})
	describe("named", []kmsg.DescribeLogDirsRequestTopic{{Topic: t.name, Partitions: []int32{0, 5}}, {Topic: c.missing().name, Partitions: []int32{0}}})
}

func electLeadersScenario(c *client) {
	t := c.topic("t", 1)
	elect := func(step string, kind int8, name string, partitions ...int32) {
		c.step(step, &kmsg.ElectLeadersRequest{ElectionType: kind, TimeoutMillis: 60_000,
			Topics: []kmsg.ElectLeadersRequestTopic{{Topic: name, Partitions: partitions}}})
	}
	elect("not needed", 0, t.name, 0)
	elect("unclean, not needed", 1, t.name, 0)
	elect("unknown topic", 0, c.missing().name, 0)
	elect("unknown partition", 0, t.name, 1)
	all := ask[*kmsg.ElectLeadersResponse](c, &kmsg.ElectLeadersRequest{TimeoutMillis: 60_000})
	c.note("all: error", all.ErrorCode)
	c.note("all: any elected", slices.ContainsFunc(all.Topics, func(t kmsg.ElectLeadersResponseTopic) bool { return len(t.Partitions) > 0 }))
}

func alterReassignmentsScenario(c *client) {
	t := c.topic("t", 1)
	move := func(step, name string, partition int32, replicas []int32) {
		c.step(step, &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: 60_000, AllowReplicationFactorChange: true,
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic:      name,
				Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
			}}})
	}
	move("no change", t.name, 0, []int32{1})
	move("nothing to cancel", t.name, 0, nil)
	move("no replicas", t.name, 0, []int32{})
	move("unknown node", t.name, 0, []int32{7})
	move("node twice", t.name, 0, []int32{1, 1})
	move("unknown partition", t.name, 1, []int32{1})
	move("unknown topic", c.missing().name, 0, []int32{1})
}

func listReassignmentsScenario(c *client) {
	t := c.topic("t", 1)
	c.step("all", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 60_000})
	c.step("named", &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 60_000, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: t.name, Partitions: []int32{0, 1}}, {Topic: c.missing().name, Partitions: []int32{0}},
	}})
}

func findCoordinatorScenario(c *client) {
	find := func(step string, kind int8, keys ...string) {
		c.step(step, &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys})
	}
	find("group", 0, "a", "b")
	find("empty name", 0, "")
	if c.version >= 1 {
		find("transaction", 1, "tx")
		find("unknown type", 9, "a")
	}
}
