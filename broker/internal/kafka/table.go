package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/kafka/admin"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/groups"
	"github.com/ebb/ebb/broker/internal/kafka/records"
	"github.com/ebb/ebb/broker/internal/kafka/txns"
	"github.com/ebb/ebb/internal/release"
)

// newTable lists every API that is served: its key, its oldest and newest version, its largest frame and its handler.
func (srv *Server) newTable(cfg Config, limits conn.Limits) conn.Table {
	const (
		small = conn.MaxSmallFrame
		lists = conn.MaxListFrame
		users = conn.MaxAccessFrame
	)
	var t conn.Table

	t.Add(kmsg.ApiVersions, 0, 5, small, conn.APIVersions())
	t.Add(kmsg.SASLHandshake, 0, 1, conn.MaxLoginFrame, conn.Plain(conn.SASLHandshake{}))
	t.Add(kmsg.SASLAuthenticate, 0, 2, conn.MaxLoginFrame, conn.Plain(conn.SASLAuthenticate{}))

	partitions := srv.partitions
	fetch := &records.Fetch{Partitions: partitions, MaxWait: limits.Idle, Quiescing: srv.quiescing}
	// Produce refuses versions below 3, but librdkafka compresses only if it sees version 0.
	t.Add(kmsg.Produce, 0, 13, conn.MaxProduceFrame, srv.produce.Handler())
	t.Add(kmsg.Fetch, 4, 18, lists, fetch.Handler())
	t.Add(kmsg.ListOffsets, 1, 11, lists, conn.Plain(records.NewListOffsets(partitions)))
	t.Add(kmsg.OffsetForLeaderEpoch, 2, 4, lists, conn.Plain(records.OffsetForLeaderEpoch{Partitions: partitions}))
	t.Add(kmsg.DeleteRecords, 0, 2, lists, conn.Plain(records.DeleteRecords{Partitions: partitions}))

	router := srv.transactions
	t.Add(kmsg.InitProducerID, 0, 5, small, conn.Deferred(txns.InitProducerID{Router: router, Codes: srv.codes}))
	addTransactional := func(key kmsg.Key, maxVersion int16, maxFrame int, h conn.Handler) {
		h.Needs = release.Transactions
		t.Add(key, 0, maxVersion, maxFrame, h)
	}
	addTransactional(kmsg.AddPartitionsToTxn, 3, lists, conn.Deferred(txns.AddPartitionsToTxn{Router: router}))
	addTransactional(kmsg.AddOffsetsToTxn, 4, small, conn.Deferred(txns.AddOffsetsToTxn{Router: router}))
	addTransactional(kmsg.TxnOffsetCommit, 6, lists, conn.Deferred(groups.TxnOffsetCommit{Router: srv.router, Metadata: srv.metadata}))
	addTransactional(kmsg.EndTxn, 5, small, conn.Deferred(txns.EndTxn{Router: router}))
	addTransactional(kmsg.WriteTxnMarkers, 2, lists, conn.Plain(txns.WriteTxnMarkers{Router: router, Codes: srv.codes}))
	addTransactional(kmsg.DescribeProducers, 0, lists, conn.Plain(txns.DescribeProducers{Router: router, Codes: srv.codes}))
	addTransactional(kmsg.DescribeTransactions, 0, lists, conn.Deferred(txns.DescribeTransactions{Router: router}))
	addTransactional(kmsg.ListTransactions, 2, lists, conn.Deferred(txns.ListTransactions{Router: router}))

	find := groups.FindCoordinator{Groups: cfg.Groups, Transactions: cfg.Transactions, Metadata: srv.metadata, Codes: srv.codes}
	t.Add(kmsg.FindCoordinator, 0, 6, lists, conn.Plain(find))
	t.Add(kmsg.JoinGroup, 0, 9, lists, conn.Deferred(groups.JoinGroup{Router: srv.router}))
	t.Add(kmsg.SyncGroup, 0, 5, lists, conn.Deferred(groups.SyncGroup{Router: srv.router}))
	t.Add(kmsg.Heartbeat, 0, 4, small, conn.Deferred(groups.Heartbeat{Router: srv.router}))
	t.Add(kmsg.LeaveGroup, 0, 5, lists, conn.Deferred(groups.LeaveGroup{Router: srv.router}))
	t.Add(kmsg.OffsetCommit, 2, 10, lists, conn.Deferred(groups.OffsetCommit{Router: srv.router, Metadata: srv.metadata}))
	t.Add(kmsg.OffsetFetch, 1, 10, lists, conn.Deferred(groups.OffsetFetch{Router: srv.router, Metadata: srv.metadata}))
	t.Add(kmsg.OffsetDelete, 0, 0, lists, conn.Deferred(groups.OffsetDelete{Router: srv.router}))
	t.Add(kmsg.DescribeGroups, 0, 6, lists, conn.Deferred(groups.DescribeGroups{Router: srv.router}))
	t.Add(kmsg.ListGroups, 0, 5, small, conn.Deferred(groups.ListGroups{Router: srv.router, Metadata: srv.metadata}))
	t.Add(kmsg.DeleteGroups, 0, 3, lists, conn.Deferred(groups.DeleteGroups{Router: srv.router}))
	ofConsumers := func(h conn.Handler) conn.Handler {
		h.Needs = release.ConsumerGroups
		return h
	}
	t.Add(kmsg.ConsumerGroupHeartbeat, 0, 1, lists, ofConsumers(conn.Deferred(groups.ConsumerGroupHeartbeat{Router: srv.router})))
	t.Add(kmsg.ConsumerGroupDescribe, 0, 1, lists, ofConsumers(conn.Deferred(groups.ConsumerGroupDescribe{Router: srv.router})))

	cluster := admin.Cluster{Node: cfg.Node, Metadata: srv.metadata, Placer: cfg.Placer, Codes: srv.codes}
	logDirs := admin.DescribeLogDirs{Cluster: cluster, DataDir: cfg.DataDir, Storage: cfg.Storage, Replicas: cfg.Replicas}
	reassign := admin.AlterReassignments{Cluster: cluster, Reassigner: cfg.Reassigner}
	t.Add(kmsg.Metadata, 0, 13, lists, conn.Plain(admin.Metadata{Cluster: cluster, Notices: cfg.Notices}))
	t.Add(kmsg.DescribeCluster, 0, 2, small, conn.Plain(admin.DescribeCluster{Cluster: cluster}))
	t.Add(kmsg.DescribeTopicPartitions, 0, 0, lists, conn.Plain(admin.DescribeTopicPartitions{Cluster: cluster}))
	t.Add(kmsg.ListConfigResources, 0, 1, small, conn.Plain(admin.ListConfigResources{Cluster: cluster}))
	t.Add(kmsg.DescribeLogDirs, 1, 5, lists, conn.Plain(logDirs))
	t.Add(kmsg.CreateTopics, 0, 7, lists, conn.Plain(admin.CreateTopics{Cluster: cluster}))
	t.Add(kmsg.DeleteTopics, 0, 6, lists, conn.Plain(admin.DeleteTopics{Cluster: cluster}))
	t.Add(kmsg.CreatePartitions, 0, 3, lists, conn.Plain(admin.CreatePartitions{Cluster: cluster}))
	t.Add(kmsg.DescribeConfigs, 0, 4, lists, conn.Plain(admin.DescribeConfigs{Cluster: cluster, DataDir: cfg.DataDir}))
	t.Add(kmsg.AlterConfigs, 0, 2, lists, conn.Plain(admin.AlterConfigs{Cluster: cluster}))
	t.Add(kmsg.IncrementalAlterConfigs, 0, 1, lists, conn.Plain(admin.IncrementalAlterConfigs{Cluster: cluster}))
	t.Add(kmsg.ElectLeaders, 0, 2, lists, conn.Plain(admin.ElectLeaders{Cluster: cluster}))
	t.Add(kmsg.AlterPartitionAssignments, 0, 1, lists, conn.Plain(reassign))
	t.Add(kmsg.ListPartitionReassignments, 0, 0, lists, conn.Plain(admin.ListReassignments{Cluster: cluster}))
	t.Add(kmsg.DescribeACLs, 1, 3, small, conn.Plain(admin.DescribeACLs{Cluster: cluster}))
	t.Add(kmsg.CreateACLs, 1, 3, users, conn.Plain(admin.CreateACLs{Cluster: cluster}))
	t.Add(kmsg.DeleteACLs, 1, 3, users, conn.Plain(admin.DeleteACLs{Cluster: cluster}))
	t.Add(kmsg.DescribeUserSCRAMCredentials, 0, 0, users, conn.Plain(admin.DescribeUsers{Cluster: cluster}))
	t.Add(kmsg.AlterUserSCRAMCredentials, 0, 0, users, conn.Plain(admin.AlterUsers{Cluster: cluster}))
	t.Add(kmsg.DescribeClientQuotas, 0, 1, small, conn.Plain(admin.DescribeQuotas{Cluster: cluster}))
	alterQuotas := conn.Plain(admin.AlterQuotas{Cluster: cluster})
	alterQuotas.Needs = release.Quotas
	t.Add(kmsg.AlterClientQuotas, 0, 1, users, alterQuotas)
	return t
}
