package admin

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/ebb/ebb/broker/internal/audit"
	"github.com/ebb/ebb/broker/internal/kafka/access"
	"github.com/ebb/ebb/broker/internal/kafka/codes"
	"github.com/ebb/ebb/broker/internal/kafka/conn"
	"github.com/ebb/ebb/broker/internal/kafka/lookup"
	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/ids"
	"github.com/ebb/ebb/internal/metadata"
	"github.com/ebb/ebb/internal/problem"
)

const (
	// firstUseTimeout is how long a Metadata request waits for a topic that it creates. The client asks again.
	firstUseTimeout = 2 * time.Second

	turnedAwayNotice = "first use"
	// turnedAwayFor outlasts the pause between two tries of a client.
	turnedAwayFor = 30 * time.Second
)

// createOnFirstUse creates the topics that are missing, and returns why it could not.
func (h Metadata) createOnFirstUse(ctx context.Context, caller access.Caller, state *metadata.State, refs []lookup.Topic) map[string]error {
	var changes []change
	refusedNames := sync.OnceValue(state.RefusedNames)
	for _, ref := range refs {
		missing := !ref.ByID && state.Topic(ref.Name) == nil && metadata.CheckTopicName(ref.Name) == nil
		if !missing || !caller.May(access.Describe, access.Topic(ref.Name)) {
			continue
		}
		if refusedNames()[ref.Name] {
			h.noteTurnedAway(ref.Name)
			continue
		}
		create := &metadata.CreateTopic{Name: ref.Name, ID: ids.NewTopic()}
		changes = append(changes, change{command: metadata.Command{CreateTopic: create}, err: caller.NeedToCreate(ref.Name)})
	}
	if len(changes) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, firstUseTimeout)
	defer cancel()
	h.commit(ctx, changes, false)
	failures := map[string]error{}
	var made conn.Changes
	for _, c := range changes {
		// Several clients often ask at once, and all but one find that the topic exists.
		if code, message := h.Codes.Status(c.err); code != kerr.TopicAlreadyExists.Code {
			made.Add(audit.Event{Action: createTopic, Subject: c.command.CreateTopic.Name, Detail: "by first use"}, code, message)
		}
		if c.err != nil && !codes.IsRefusal(c.err) {
			c.err = codes.Refuse(kerr.LeaderNotAvailable, "%v", c.err) // to clients: it is being created, ask again
		}
		failures[c.command.CreateTopic.Name] = c.err
	}
	caller.Record(ctx, made...)
	return failures
}

// noteTurnedAway names a topic that a client waits for, and that first use will not create.
func (h Metadata) noteTurnedAway(topic string) {
	const what = "clients of node %d wait for topic %s, which first use does not create, since its explicit creation was refused"
	cause := problem.Cause{
		Code:   api.WritesBlocked,
		What:   fmt.Sprintf(what, h.Node, topic),
		Remedy: "create it with `ebb topic create`, and settings that ebb takes; a node's log has the refusal",
	}
	h.Notices.PostFor(turnedAwayNotice, problem.Notice{Cause: cause}, turnedAwayFor)
}
