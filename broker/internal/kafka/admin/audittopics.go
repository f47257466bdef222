package admin

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/internal/ids"
)

// This file words the changes to topics and settings for the audit trail. A response has its items in the order of its request.

const createTopic = "create topic"

func (CreateTopics) Changes(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) (changes conn.Changes) {
	if req.ValidateOnly {
		return nil
	}
	for i, result := range resp.Topics {
		asked := req.Topics[i]
		var detail []string
		if partitions := max(result.NumPartitions, asked.NumPartitions); partitions > 0 {
			detail = append(detail, fmt.Sprint("partitions=", partitions))
		}
		if factor := max(result.ReplicationFactor, asked.ReplicationFactor); factor > 0 {
			detail = append(detail, fmt.Sprint("replicas=", factor))
		}
		for _, c := range asked.Configs {
			detail = append(detail, describeEdit(configEdit{Name: c.Name, Value: c.Value}, result.ErrorCode))
		}
		e := audit.Event{Action: createTopic, Subject: result.Topic, Detail: strings.Join(detail, " "), OfSettings: len(asked.Configs) > 0}
		changes.Add(e, result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func (DeleteTopics) Changes(_ *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) (changes conn.Changes) {
	for _, result := range resp.Topics {
		name := ids.Topic(result.TopicID).String()
		if result.Topic != nil {
			name = *result.Topic
		}
		changes.Add(audit.Event{Action: "delete topic", Subject: name}, result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func (CreatePartitions) Changes(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) (changes conn.Changes) {
	if req.ValidateOnly {
		return nil
	}
	for i, result := range resp.Topics {
		e := audit.Event{Action: "add partitions", Subject: result.Topic, Detail: fmt.Sprint("partitions=", req.Topics[i].Count)}
		changes.Add(e, result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func (IncrementalAlterConfigs) Changes(
	req *kmsg.IncrementalAlterConfigsRequest, resp *kmsg.IncrementalAlterConfigsResponse,
) (changes conn.Changes) {
	if req.ValidateOnly {
		return nil
	}
	for i, result := range resp.Resources {
		changes.Add(editEvent("change", req.Resources[i], result.ErrorCode), result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func (AlterConfigs) Changes(req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) (changes conn.Changes) {
	if req.ValidateOnly {
		return nil
	}
	edits := asEdits(req)
	for i, result := range resp.Resources {
		changes.Add(editEvent("replace", edits.Resources[i], result.ErrorCode), result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func editEvent(verb string, r resourceEdits, code int16) audit.Event {
	whose := "cluster"
	if r.ResourceType == kmsg.ConfigResourceTypeTopic {
		whose = "topic"
	}
	detail := make([]string, len(r.Configs))
	for i, e := range r.Configs {
		detail[i] = describeEdit(e, code)
	}
	return audit.Event{Action: verb + " " + whose + " settings", Subject: r.ResourceName, Detail: strings.Join(detail, " "), OfSettings: true}
}

// describeEdit gives a value only if it was taken. Kafka has settings that are passwords, and ebb refuses them all.
func describeEdit(e configEdit, code int16) string {
	switch {
	case e.Op == kmsg.IncrementalAlterConfigOpDelete:
		return e.Name + "=(default)"
	case code != 0 || e.Value == nil:
		return e.Name
	case e.Op == kmsg.IncrementalAlterConfigOpAppend:
		return e.Name + "+=" + *e.Value
	case e.Op == kmsg.IncrementalAlterConfigOpSubtract:
		return e.Name + "-=" + *e.Value
	}
	return e.Name + "=" + *e.Value
}

func (AlterReassignments) Changes(
	req *kmsg.AlterPartitionAssignmentsRequest, resp *kmsg.AlterPartitionAssignmentsResponse,
) (changes conn.Changes) {
	for i, t := range resp.Topics {
		var outcomes conn.ByOutcome
		for j, result := range t.Partitions {
			detail := fmt.Sprintf("%d=%v", result.Partition, req.Topics[i].Partitions[j].Replicas)
			if req.Topics[i].Partitions[j].Replicas == nil {
				detail = fmt.Sprintf("%d=cancel", result.Partition)
			}
			outcomes.Add(detail, result.ErrorCode)
		}
		changes.AddEach(audit.Event{Action: "reassign partitions", Subject: t.Topic}, outcomes)
	}
	return changes
}

func (ElectLeaders) Changes(_ *kmsg.ElectLeadersRequest, resp *kmsg.ElectLeadersResponse) (changes conn.Changes) {
	for _, t := range resp.Topics {
		var outcomes conn.ByOutcome
		for _, result := range t.Partitions {
			outcomes.Add(fmt.Sprint(result.Partition), result.ErrorCode)
		}
		changes.AddEach(audit.Event{Action: "elect leaders", Subject: t.Topic}, outcomes)
	}
	return changes
}
