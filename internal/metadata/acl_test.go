package metadata

import (
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRightsFollowKafkasRules(t *testing.T) {
	const read, write, describe, all = kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationAll
	topic := func(name string) Resource { return Resource{kmsg.ACLResourceTypeTopic, name} }
	password := []Credential{{Mechanism: SHA256, Iterations: MinIterations, Salt: []byte{1}}}
	s := Found("c", Register{Member: 1, Address: "a:1", PeerAddress: "a:2"})
	for _, c := range []ChangeAccess{
		{User: "root", Set: password, Grant: []ACL{AdminACL("root")}, IfFirst: true},
		{User: "late", Set: password, Grant: []ACL{AdminACL("late")}, IfFirst: true},
		{User: "ann", Set: password, Grant: []ACL{
			{User: "ann", Host: Any, Resource: topic("shop."), Prefixed: true, Operation: all},
			{User: "ann", Host: Any, Resource: topic("shop.cards"), Operation: read, Deny: true},
			{User: "ann", Host: "0:0:0:0:0:0:0:1", Resource: topic("local"), Operation: write},
			{User: Any, Host: Any, Resource: topic("news"), Operation: read},
			{User: Any, Host: Any, Resource: topic("shop.vault"), Operation: all, Deny: true},
			{User: "bob", Host: Any, Resource: topic(Any), Operation: write},
		}},
		{User: "bob", Set: password},
	} {
		var err error
		if s, _, err = s.Apply(s.Index+1, Command{ChangeAccess: &c}); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Decode(s.Encode())
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		user, host string
		op         kmsg.ACLOperation
		on         Resource
		want       bool
	}{
		{"ann", "::1", read, topic("shop.orders"), true},
		{"ann", "::1", read, topic("shop"), false},
		{"ann", "::1", read, Resource{kmsg.ACLResourceTypeGroup, "shop.orders"}, false},
		{"ann", "::1", read, topic("shop.cards"), false},
		{"ann", "::1", describe, topic("shop.cards"), true},
		{"ann", "::1", write, topic("local"), true},
		{"ann", "127.0.0.1", write, topic("local"), false},
		{"ann", "::1", describe, topic("news"), true},
		{"ann", "::1", write, topic("news"), false},
		{"bob", "::1", write, topic("anything"), true},
		{"bob", "::1", write, topic("shop.vault"), false},
		{"root", "::1", write, topic("shop.vault"), true},
		{"late", "::1", read, topic("news"), false},
	} {
		if got := s.Rights(c.user, netip.MustParseAddr(c.host)).Allow(c.op, c.on); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
	for name, c := range map[string]ChangeAccess{
		"the last admin's ACL":        {Revoke: []ACL{AdminACL("root")}, Grant: []ACL{AdminACL("nobody")}},
		"the last admin's credential": {User: "root", Drop: []Mechanism{SHA256}},
		"a colon":                     {User: "a:b", Set: password},
		"a host's name":               {Grant: []ACL{{User: "ann", Host: "db", Resource: topic("t"), Operation: read, Deny: true}}},
	} {
		if s.Check(Command{ChangeAccess: &c}) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
