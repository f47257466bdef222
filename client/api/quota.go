package api

// Quota limits the bytes a second that clients may move through each node.
type Quota struct {
	// User and ClientID are each a name, * for every name by itself, or empty if the quota does not go by it.
	User     string `json:"user"`
	ClientID string `json:"client_id"`
	// A rate is 0 if it is left to the next quota that matches, and -1 if the clients are exempt from those.
	Produce int64 `json:"produce"`
	Consume int64 `json:"consume"`
}

// QuotaChange sets the rates of one quota. A quota that is left without any is deleted.
type QuotaChange struct {
	User     string `json:"user,omitempty"`
	ClientID string `json:"client_id,omitempty"`
	// A rate is written as 10MiB/s or unlimited. An empty one is removed, and one that is left out stays as it is.
	Produce *string `json:"produce,omitempty"`
	Consume *string `json:"consume,omitempty"`
}
