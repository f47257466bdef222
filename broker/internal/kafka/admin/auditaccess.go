package admin

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
)

// This file words the changes to users, ACLs and quotas for the audit trail.

func (AlterUsers) Changes(req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) (changes conn.Changes) {
	mechanisms := map[int8]string{1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}
	set, deleted := map[string][]string{}, map[string][]string{}
	for _, u := range req.Upsertions {
		set[u.Name] = append(set[u.Name], mechanisms[u.Mechanism])
	}
	for _, d := range req.Deletions {
		deleted[d.Name] = append(deleted[d.Name], mechanisms[d.Mechanism])
	}
	for _, result := range resp.Results {
		add := func(action string, mechanisms []string) {
			if len(mechanisms) > 0 {
				e := audit.Event{Action: action, Subject: result.User, Detail: strings.Join(mechanisms, " ")}
				changes.Add(e, result.ErrorCode, result.ErrorMessage)
			}
		}
		add("delete password", deleted[result.User])
		add("set password", set[result.User])
	}
	return changes
}

func (CreateACLs) Changes(req *kmsg.CreateACLsRequest, resp *kmsg.CreateACLsResponse) (changes conn.Changes) {
	for i, result := range resp.Results {
		changes.Add(aclEvent("add ACL", req.Creations[i]), result.ErrorCode, result.ErrorMessage)
	}
	return changes
}

func (DeleteACLs) Changes(_ *kmsg.DeleteACLsRequest, resp *kmsg.DeleteACLsResponse) (changes conn.Changes) {
	const action = "remove ACL"
	for _, result := range resp.Results {
		if result.ErrorCode != 0 {
			changes.Add(audit.Event{Action: action}, result.ErrorCode, result.ErrorMessage)
		}
		for _, a := range result.MatchingACLs {
			removed := kmsg.CreateACLsRequestCreation{
				ResourceType:        a.ResourceType,
				ResourceName:        a.ResourceName,
				ResourcePatternType: a.ResourcePatternType,
				Principal:           a.Principal,
				Host:                a.Host,
				Operation:           a.Operation,
				PermissionType:      a.PermissionType,
			}
			changes.Add(aclEvent(action, removed), a.ErrorCode, a.ErrorMessage)
		}
	}
	return changes
}

func aclEvent(action string, a kmsg.CreateACLsRequestCreation) audit.Event {
	resource := access.Words(a.ResourceType)
	if a.ResourcePatternType == kmsg.ACLResourcePatternTypePrefixed {
		resource += " prefix"
	}
	if a.ResourceType != kmsg.ACLResourceTypeCluster {
		resource += " " + strconv.Quote(a.ResourceName)
	}
	detail := fmt.Sprintf("%s %s on %s from host %s", access.Words(a.PermissionType), access.Words(a.Operation), resource, a.Host)
	return audit.Event{Action: action, Subject: strings.TrimPrefix(a.Principal, userPrefix), Detail: detail}
}

func (AlterQuotas) Changes(req *kmsg.AlterClientQuotasRequest, resp *kmsg.AlterClientQuotasResponse) (changes conn.Changes) {
	if req.ValidateOnly {
		return nil
	}
	for i, result := range resp.Entries {
		var subject, detail []string
		for _, part := range result.Entity {
			name := "*"
			if part.Name != nil {
				name = *part.Name
			}
			subject = append(subject, part.Type+"="+name)
		}
		for _, op := range req.Entries[i].Ops {
			value := strconv.FormatFloat(op.Value, 'f', -1, 64)
			if op.Remove {
				value = "(none)"
			}
			detail = append(detail, op.Key+"="+value)
		}
		e := audit.Event{Action: "change quota", Subject: strings.Join(subject, " "), Detail: strings.Join(detail, " ")}
		changes.Add(e, result.ErrorCode, result.ErrorMessage)
	}
	return changes
}
