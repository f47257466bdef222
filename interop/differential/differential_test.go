//go:build differential

// Package differential sends the same requests to ebb and to Apache Kafka, at
// every version that ebb advertises, and compares the answers field by field.
package differential

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var scenarios = map[kmsg.Key]func(*client){
	kmsg.Produce:                      produceScenario,
	kmsg.Fetch:                        fetchScenario,
	kmsg.ListOffsets:                  listOffsetsScenario,
	kmsg.Metadata:                     metadataScenario,
	kmsg.OffsetCommit:                 offsetCommitScenario,
	kmsg.OffsetFetch:                  offsetFetchScenario,
	kmsg.FindCoordinator:              findCoordinatorScenario,
	kmsg.JoinGroup:                    joinGroupScenario,
	kmsg.Heartbeat:                    heartbeatScenario,
	kmsg.LeaveGroup:                   leaveGroupScenario,
	kmsg.SyncGroup:                    syncGroupScenario,
	kmsg.DescribeGroups:               describeGroupsScenario,
	kmsg.ListGroups:                   listGroupsScenario,
	kmsg.ApiVersions:                  apiVersionsScenario,
	kmsg.CreateTopics:                 createTopicsScenario,
	kmsg.DeleteTopics:                 deleteTopicsScenario,
	kmsg.DeleteRecords:                deleteRecordsScenario,
	kmsg.InitProducerID:               initProducerIDScenario,
	kmsg.OffsetForLeaderEpoch:         offsetForLeaderEpochScenario,
	kmsg.DescribeConfigs:              describeConfigsScenario,
	kmsg.AlterConfigs:                 alterConfigsScenario,
	kmsg.DescribeLogDirs:              describeLogDirsScenario,
	kmsg.CreatePartitions:             createPartitionsScenario,
	kmsg.DeleteGroups:                 deleteGroupsScenario,
	kmsg.ElectLeaders:                 electLeadersScenario,
	kmsg.IncrementalAlterConfigs:      incrementalAlterConfigsScenario,
	kmsg.AlterPartitionAssignments:    alterReassignmentsScenario,
	kmsg.ListPartitionReassignments:   listReassignmentsScenario,
	kmsg.OffsetDelete:                 offsetDeleteScenario,
	kmsg.DescribeClientQuotas:         describeQuotasScenario,
	kmsg.AlterClientQuotas:            alterQuotasScenario,
	kmsg.DescribeUserSCRAMCredentials: describeUsersScenario,
	kmsg.DescribeCluster:              describeClusterScenario,
	kmsg.AddPartitionsToTxn:           addPartitionsScenario,
	kmsg.AddOffsetsToTxn:              addOffsetsScenario,
	kmsg.EndTxn:                       endTxnScenario,
	kmsg.TxnOffsetCommit:              txnOffsetCommitScenario,
	kmsg.WriteTxnMarkers:              writeTxnMarkersScenario,
	kmsg.DescribeProducers:            describeProducersScenario,
	kmsg.DescribeTransactions:         describeTransactionsScenario,
	kmsg.ListTransactions:             listTransactionsScenario,
	kmsg.ConsumerGroupHeartbeat:       consumerHeartbeatScenario,
	kmsg.ConsumerGroupDescribe:        consumerDescribeScenario,
	kmsg.DescribeTopicPartitions:      describeTopicPartitionsScenario,
	kmsg.ListConfigResources:          listConfigResourcesScenario,
}

// needLogin are the APIs that only mean something on a cluster with users, which these two are not.
var needLogin = []kmsg.Key{
	kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs,
	kmsg.AlterUserSCRAMCredentials,
}

// connect waits until the broker serves groups and transactions, and asks what it advertises.
func connect(t *testing.T, address string) client {
	c := client{t: t, address: address, key: -1, ranges: map[int16]kmsg.ApiVersionsResponseApiKey{}}
	defer c.close()
	for _, api := range ask[*kmsg.ApiVersionsResponse](&c, kmsg.NewPtrApiVersionsRequest()).ApiKeys {
		c.ranges[api.ApiKey] = api
	}
	c.until("it coordinates groups", func() bool {
		return ask[*kmsg.FindCoordinatorResponse](&c, &kmsg.FindCoordinatorRequest{CoordinatorKey: "any"}).ErrorCode == 0 &&
			ask[*kmsg.ListGroupsResponse](&c, kmsg.NewPtrListGroupsRequest()).ErrorCode == 0
	})
	c.key, c.version = kmsg.FindCoordinator, 1 // It is the first that has a type.
	c.until("it coordinates transactions", func() bool {
		return ask[*kmsg.FindCoordinatorResponse](&c, &kmsg.FindCoordinatorRequest{CoordinatorType: 1, CoordinatorKey: "any"}).ErrorCode == 0 &&
			ask[*kmsg.ListTransactionsResponse](&c, kmsg.NewPtrListTransactionsRequest()).ErrorCode == 0
	})
	c.close()
	return c
}

func play(t *testing.T, c client, key kmsg.Key, version int16) transcript {
	c.t, c.key, c.version = t, key, version
	c.prefix = fmt.Sprintf("%s-%d-", key.Name(), version)
	c.aliases, c.transcript = map[string]string{}, transcript{}
	defer c.close()
	scenarios[key](&c)
	return c.transcript
}

func TestDifferential(t *testing.T) {
	ebb, kafka := connect(t, startEbb(t)), connect(t, startKafka(t))
	kafka.isKafka = true
	ebb.common, kafka.common = ebb.ranges, ebb.ranges
	seen := map[*difference]bool{}
	var versions, answers, fields int
	for _, number := range slices.Sorted(maps.Keys(ebb.ranges)) {
		key, api := kmsg.Key(number), ebb.ranges[number]
		if scenarios[key] == nil {
			if !slices.Contains(needLogin, key) {
				t.Errorf("ebb advertises %s, which has no scenario", key.Name())
			}
			continue
		}
		// Clients guess a broker's age from these. Only brokers send the later versions of AddPartitionsToTxn.
		if newest := kafka.ranges[number].MaxVersion; api.MaxVersion != newest && key != kmsg.AddPartitionsToTxn {
			t.Errorf("ebb has %s up to version %d, and Kafka up to %d", key.Name(), api.MaxVersion, newest)
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			t.Run(fmt.Sprintf("%s/v%d", key.Name(), version), func(t *testing.T) {
				theirs, ours := play(t, kafka, key, version), play(t, ebb, key, version)
				compare(t, key, theirs, ours, seen)
				versions, fields = versions+1, fields+len(theirs)
				for path := range theirs {
					if strings.HasSuffix(path, ": answered") {
						answers++
					}
				}
			})
		}
	}
	t.Logf("compared %d fields of %d answers, at %d versions", fields, answers, versions)
	if !strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		for _, d := range intended {
			if !seen[d] {
				t.Errorf("%s %q is listed as a difference, but the brokers agree", d.key.Name(), d.path)
			}
		}
	}
}

func compare(t *testing.T, key kmsg.Key, theirs, ours transcript, seen map[*difference]bool) {
	for _, path := range slices.Sorted(maps.Keys(theirs)) {
		// A field that only one has shows in a length, or in whether there was an answer.
		value, both := ours[path]
		if !both && !strings.HasSuffix(path, ": answered") || value == theirs[path] {
			continue
		}
		i := slices.IndexFunc(intended, func(d *difference) bool { return d.covers(key, path, value) })
		if i < 0 {
			t.Errorf("%s: Kafka %s, ebb %s", path, theirs[path], value)
			continue
		}
		seen[intended[i]] = true
	}
}

func TestDifferencesAreDocumented(t *testing.T) {
	docs, err := os.ReadFile("../../docs/clients.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range intended {
		if !strings.Contains(string(docs), "| "+d.documented+" |") {
			t.Errorf("docs/clients.md has no row %q", d.documented)
		}
	}
}
