package api

import "time"

// Security says how far a cluster is with a change to its security, and whom the next step would lock out.
type Security struct {
	// Ready means that every node has taken the same step, and that the next one locks no client out.
	Ready bool `json:"ready"`
	// Blockers say why it is not ready.
	Blockers []Problem `json:"blockers"`
	// Nodes has those that answer.
	Nodes    []NodeSecurity `json:"nodes"`
	Lockouts []Lockout      `json:"lockouts"`
	// Users counts all users, and Admins names those who may do everything.
	Users  int      `json:"users"`
	Admins []string `json:"admins"`
}

// NodeSecurity is what one node has in use.
type NodeSecurity struct {
	Node int32 `json:"node"`
	// Logins covers those of clients, and the proof between nodes.
	Logins Demand `json:"logins"`
	TLS    Demand `json:"tls"`
	// Certificates has the node's own first, and then those of its listeners.
	Certificates []Certificate `json:"certificates"`
	Authorities  []Certificate `json:"authorities"`
	// Issuer is the authority that vouches for the node's own certificate. One that signs itself has none.
	Issuer *Certificate `json:"issuer,omitempty"`
	// Secrets counts the cluster secrets.
	Secrets int `json:"secrets"`
	// Started is when the node began to note clients.
	Started time.Time `json:"started"`
}

// Demand says whether a node asks for something.
type Demand string

// The demands. A node with an optional one is in transition, and is not secure.
const (
	DemandOff      Demand = "off"
	DemandOptional Demand = "optional"
	DemandRequired Demand = "required"
)

// Certificate is one that a node shows or trusts.
type Certificate struct {
	// Flag is that of `ebb serve` which gives it.
	Flag    string `json:"flag"`
	Subject string `json:"subject"`
	// Serial and Fingerprint, which is the SHA-256, are hexadecimal.
	Serial      string    `json:"serial"`
	Fingerprint string    `json:"fingerprint"`
	Expires     time.Time `json:"expires"`
}

// Lockout is a client that is served only because nodes are in transition.
type Lockout struct {
	Host string `json:"host"`
	// ClientID is the user agent for a client of HTTP.
	ClientID string        `json:"client_id"`
	HTTP     bool          `json:"http"`
	User     string        `json:"user"`
	Reason   LockoutReason `json:"reason"`
	// Needs is what the ACLs deny, such as `write on topic "orders"`.
	Needs string `json:"needs,omitempty"`
	// Connected means that it still is. LastSeen is then the present.
	Connected bool      `json:"connected"`
	LastSeen  time.Time `json:"last_seen"`
}

// LockoutReason says what a client lacks.
type LockoutReason string

// The reasons.
const (
	NoLogin LockoutReason = "no_login"
	NoTLS   LockoutReason = "no_tls"
	NoACL   LockoutReason = "no_acl"
)
