package broker

import (
	"errors"
	"testing"
)

// It checks the configuration alone, and listens nowhere.
func TestAnOpenNodeStaysOnLoopback(t *testing.T) {
	const secret = "sixteen bytes or more"
	for _, c := range []struct {
		cfg      Config
		accepted bool
	}{
		{Config{}, true},
		{Config{Listen: "[::1]:9092"}, true},
		{Config{Listen: ":9092"}, false},
		{Config{Listen: "0.0.0.0:9092"}, false},
		{Config{Listen: "192.0.2.1:9092"}, false},
		{Config{PeerListen: "[::]:10092"}, false},
		{Config{Listen: ":9092", Security: Security{Insecure: true}}, true},
		{Config{Listen: ":9092", Security: Security{ClusterSecret: secret}}, true},
		{Config{Listen: ":9092", Security: Security{AdminPassword: secret}}, false},
		{Config{Security: Security{ClusterSecret: "short"}}, false},
	} {
		if err := c.cfg.complete(); (err == nil) != c.accepted || err != nil && !errors.Is(err, ErrConfig) {
			t.Errorf("%+v: %v", c.cfg, err)
		}
	}
}
