package testbed

import "testing"

func TestANodeKeepsItsRackWhenItGetsOtherFlags(t *testing.T) {
	binary, err := Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	c, err := New(Options{Binary: binary, Dir: t.TempDir(), Nodes: 1, Racks: []string{"a"}})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	c.Node(1).Flags = []string{"--max-disk", "1GiB"}
	if err := c.StartAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	status, err := c.Client().Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if rack := status.Nodes[0].Rack; rack != "a" {
		t.Errorf("the node is in rack %q", rack)
	}
}
