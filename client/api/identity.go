package api

// Identity says who a request was taken to be from.
type Identity struct {
	// Secured is false in a cluster without logins, where User is empty and everybody is an admin.
	Secured bool   `json:"secured"`
	User    string `json:"user"`
	Admin   bool   `json:"admin"`
}
