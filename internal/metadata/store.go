package metadata

import (
	"errors"
	"net/url"
	"path"
	"slices"
)

// Store says where the shared store is. Credentials are each node's own.
type Store struct {
	URL      string `json:"url"` // empty if there is none
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
	// MachineRole lets a node ask its cloud's metadata service for credentials.
	MachineRole bool `json:"machine_role,omitempty"`
}

// Check refuses an address or an endpoint that is malformed.
func (s Store) Check() error {
	if _, err := storeURL(s.URL); err != nil {
		return err
	}
	_, err := endpointURL(s.Endpoint)
	return err
}

func storeURL(value string) (string, error) {
	if value == "" {
		return "", nil
	}
	u, err := url.Parse(value)
	if err == nil && u.User != nil {
		return "", errors.New("leave credentials out: each node takes them from its environment or a file")
	}
	bucket := err == nil && u.Scheme == "s3" && u.Host != ""
	directory := err == nil && u.Scheme == "file" && u.Host == "" && path.IsAbs(u.Path)
	if !bucket && !directory {
		return "", errors.New("use s3://bucket/prefix or file:///shared/dir")
	}
	return value, nil
}

func endpointURL(value string) (string, error) {
	if value == "" {
		return "", nil
	}
	u, err := url.Parse(value)
	if err != nil || !isEndpoint(u) {
		return "", errors.New("use https://host:port or http://host:port; the bucket goes into remote-store")
	}
	return value, nil
}

func isEndpoint(u *url.URL) bool {
	web := u.Scheme == "http" || u.Scheme == "https"
	onlyHost := u.Host != "" && u.User == nil && len(u.Path) <= 1
	return web && onlyHost
}

// usesStore reports whether the topic uploads to the shared store, or still has uploads there.
func (t *Topic) usesStore() bool {
	return t.Config.Remote || slices.ContainsFunc(t.Partitions, func(p *Partition) bool { return len(p.Objects()) > 0 })
}

// checkRemote holds the topic's settings against the shared store.
func (t *Topic) checkRemote(store Store) *Error {
	switch {
	case t.Config.Compact && t.usesStore():
		return Errorf(InvalidConfig, "remote.storage.enable and cleanup.policy=compact exclude each other: "+
			"compaction rewrites history, so compacted topics stay on local disks")
	case t.Config.Remote && store.URL == "":
		return Errorf(InvalidConfig, "remote.storage.enable needs a shared store; "+
			"set one with `ebb config set remote-store=s3://bucket/prefix`")
	}
	return nil
}

// StoreUser returns a topic that needs the shared store, or nil.
func (s *State) StoreUser() *Topic {
	for t := range s.TopicsByName() {
		if t.usesStore() {
			return t
		}
	}
	return nil
}

// checkStore refuses to let go of a store that is in use.
func (s *State) checkStore(next Store) *Error {
	if t := s.StoreUser(); t != nil && s.Settings.Store.URL != next.URL {
		return Errorf(InvalidConfig, "remote-store cannot change while topic %q uses it; "+
			"delete the topic, or turn remote.storage.enable off and let its uploads expire", t.Name)
	}
	return nil
}
