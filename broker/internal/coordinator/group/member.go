package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ebb/ebb/broker/internal/coordinator/statemachine"
)

type protocol = kmsg.JoinGroupRequestProtocol

type member struct {
	id               string
	instance         string // It is empty unless the member is static.
	client           Client
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []protocol // The most preferred is first.
	assignment       []byte

	// expires ends the member's session. It counts only while no request is parked.
	expires time.Time
	// joining and syncing are its parked JoinGroup and SyncGroup, or zero.
	joining statemachine.Ticket
	syncing statemachine.Ticket
	// owesSync is set from the answer to its JoinGroup until its SyncGroup.
	owesSync bool
	// leftOut marks a static member that has not been told of the present generation.
	// It may know another of that number, which an earlier coordinator could not store.
	leftOut bool
	// newcomer is set until it is part of a generation. It is not stored before,
	// since it may not know its id and would hold up the next coordinator's rebalance.
	newcomer bool
}

func (mem *member) isStatic() bool { return mem.instance != "" }

// absent reports whether the member has yet to join the rebalance that is being prepared.
func (mem *member) absent() bool { return mem.joining == 0 }

func (mem *member) heard(now time.Time) { mem.expires = now.Add(mem.sessionTimeout) }

func (mem *member) parked() bool { return mem.joining != 0 || mem.syncing != 0 }

func (mem *member) supports(name string) bool {
	return slices.ContainsFunc(mem.protocols, func(p protocol) bool { return p.Name == name })
}

func (mem *member) metadata(name string) []byte {
	for _, p := range mem.protocols {
		if p.Name == name {
			return p.Metadata
		}
	}
	return nil
}

// offers reports whether the member's protocols are exactly these.
func (mem *member) offers(protocols []protocol) bool {
	return slices.EqualFunc(mem.protocols, protocols, func(a, b protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

// size is about what the member takes in the group's record, without its assignment.
func (mem *member) size() int {
	n := len(mem.id) + len(mem.instance) + len(mem.client.ID) + len(mem.client.Host)
	for _, p := range mem.protocols {
		n += len(p.Name) + len(p.Metadata)
	}
	return n
}
