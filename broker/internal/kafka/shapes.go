package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// perGroupSurvey stands for an answer that the coordinator builds from what it
// holds, which no request tells. It bounds how many are built at once.
const perGroupSurvey = 1 << 20

// shapes returns the layout of every request that has a list, at the versions
// that are served. A test holds them to kmsg's.
func shapes() map[kmsg.Key]shape {
	i8, i16, i32, i64, uuid := fixed(1), fixed(2), fixed(4), fixed(8), fixed(16)
	names := values(perName, text)
	replicas := values(perReplica, i32)
	topics := list(perName, text, values(perPartition, i32))
	nameOrID := func(t *tally) {
		if t.version >= 13 {
			uuid(t)
		} else {
			text(t)
		}
	}
	// An error is kept until the answer. Where that has a message, it is also encoded, into a buffer that grows.
	kept, sent := quoting(1), quoting(4)
	survey := besides(perGroupSurvey)
	// A request that names no topic asks for all that a group has.
	topicsOrAll := func(t *tally) {
		before := t.cost
		topics(t)
		if t.cost == before {
			t.cost = max(t.cost, perGroupSurvey)
		}
	}
	return map[kmsg.Key]shape{
		kmsg.Produce: structure(since(3, text), i16, i32, list(perPartition, nameOrID, list(perProduced, sent, i32, batch))),
		kmsg.Fetch: structure(until(14, i32), i32, i32, i32, i8, since(7, i64),
			list(perFetched, nameOrID, list(perFetched, kept, i32, since(9, i32), i64, since(12, i32), since(5, i64), i32)),
			since(7, list(perFetched, nameOrID, values(perReplica, i32))), since(11, text)),
		kmsg.ListOffsets:          structure(i32, since(2, i8), list(perName, text, list(perPartition, kept, i32, since(4, i32), i64))),
		kmsg.OffsetForLeaderEpoch: structure(since(3, i32), list(perName, text, list(perPartition, kept, i32, i32, i32))),
		kmsg.DeleteRecords:        structure(list(perName, text, list(perPartition, kept, i32, i64)), i32),
		kmsg.Metadata:             structure(list(perName, since(10, uuid), text), since(4, i8), between(8, 10, i8), since(8, i8)),

		kmsg.FindCoordinator: structure(until(3, text), since(1, i8), since(4, names)),
		kmsg.JoinGroup:       structure(text, i32, since(1, i32), text, since(5, text), text, list(perName, text, blob), since(8, text)),
		kmsg.SyncGroup:       structure(text, i32, text, since(3, text), since(5, text), since(5, text), list(perName, text, blob)),
		kmsg.LeaveGroup:      structure(text, until(2, text), since(3, list(perName, text, text, since(5, text)))),
		kmsg.OffsetCommit: structure(text, i32, text, since(7, text), until(4, i64),
			list(perName, text, list(perPartition, i32, i64, since(6, i32), text))),
		kmsg.OffsetFetch: structure(until(7, text), until(7, topicsOrAll),
			since(8, list(perName, text, since(9, text), since(9, i32), topicsOrAll)), since(7, i8)),
		kmsg.OffsetDelete:   structure(text, list(perName, text, list(perPartition, i32))),
		kmsg.DescribeGroups: structure(survey, names, since(3, i8)),
		kmsg.ListGroups:     structure(survey, since(4, names), since(5, names)),
		kmsg.DeleteGroups:   structure(names),

		kmsg.CreateTopics: structure(
			list(perNewTopic, text, i32, i16, list(perPartition, i32, replicas), list(perName, text, text)), i32, since(1, i8)),
		kmsg.DeleteTopics:               structure(until(5, names), since(6, list(perName, text, uuid)), i32),
		kmsg.CreatePartitions:           structure(list(perName, text, i32, list(perPartition, replicas)), i32, i8),
		kmsg.DescribeConfigs:            structure(list(perName, i8, text, names), since(1, i8), since(3, i8)),
		kmsg.AlterConfigs:               structure(list(perName, i8, text, list(perSetting, text, text)), i8),
		kmsg.IncrementalAlterConfigs:    structure(list(perName, i8, text, list(perSetting, text, i8, text)), i8),
		kmsg.DescribeLogDirs:            structure(topics),
		kmsg.ElectLeaders:               structure(since(1, i8), list(perName, text, values(perPartition, both(sent, i32))), i32),
		kmsg.AlterPartitionAssignments:  structure(i32, since(1, i8), list(perName, text, list(perPartition, sent, i32, replicas))),
		kmsg.ListPartitionReassignments: structure(i32, topics),

		kmsg.CreateACLs:                   structure(list(perName, i8, text, i8, text, text, i8, i8)),
		kmsg.DeleteACLs:                   structure(list(perName, i8, text, i8, text, text, i8, i8)),
		kmsg.DescribeClientQuotas:         structure(list(perName, text, i8, text), i8),
		kmsg.DescribeUserSCRAMCredentials: structure(list(perName, text)),
		kmsg.AlterUserSCRAMCredentials:    structure(list(perName, text, i8), list(perName, text, i8, i32, blob, blob)),
	}
}
