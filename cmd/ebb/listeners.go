package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ebb/ebb/broker"
	"github.com/ebb/ebb/cmd/ebb/internal/flags"
)

// listenerFlags adds the flags for a node's further listeners, and returns what applies them.
func listenerFlags(set *pflag.FlagSet, cfg *broker.Config) func() {
	listen := byListener(set, "listener", "HOST:PORT", flags.Text, "a further port for clients, with the same name on every node")
	advertise := byListener(set, "listener-advertise", "HOST:PORT", flags.Text, "what its clients are told (default: that of --listener)")
	certs := byListener(set, "listener-tls-cert", "FILE", flags.Path, "its certificate (default: that of --tls-cert)")
	keys := byListener(set, "listener-tls-key", "FILE", flags.Path, "the private key of that")
	var plaintext []string
	lower := func(name string) (string, error) { return strings.ToLower(name), nil }
	set.Var(flags.List(&plaintext, "NAME,...", lower), "listener-plaintext", "listeners without TLS, on a node that has it")
	users := byListener(set, "listener-user", "USER", flags.Text, "lets its Kafka clients in without a login, as that user")

	return func() {
		// A name without an address is passed on too, for the node to refuse.
		names := slices.Clone(plaintext)
		for _, values := range []map[string]string{listen, advertise, certs, keys, users} {
			names = slices.AppendSeq(names, maps.Keys(values))
		}
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			cfg.Listeners = append(cfg.Listeners, broker.Listener{
				Name:      name,
				Listen:    listen[name],
				Advertise: advertise[name],
				CertFile:  certs[name],
				KeyFile:   keys[name],
				Plaintext: slices.Contains(plaintext, name),
				User:      users[name],
			})
		}
	}
}

// byListener adds a flag that has a value for each of some listeners, and returns those by name.
func byListener(set *pflag.FlagSet, flag, kind string, parse func(string) (string, error), usage string) map[string]string {
	values := map[string]string{}
	add := func(item string) error {
		name, value := cutListener(item)
		switch {
		case name == "" || value == "":
			return fmt.Errorf("%q is not NAME=%s", item, kind)
		case values[name] != "":
			return fmt.Errorf("listener %q is given twice: keep one", name)
		}
		var err error
		values[name], err = parse(value)
		return err
	}
	set.Var(flags.Pairs("NAME="+kind+",...", add), flag, usage)
	return values
}

// cutListener also takes NAME://HOST:PORT, as Kafka writes a listener.
func cutListener(item string) (name, value string) {
	name, value, found := strings.Cut(item, "=")
	if !found {
		name, value, _ = strings.Cut(item, "://")
	}
	return strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
}
