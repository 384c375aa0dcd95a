package serverapi

import "time"

// Caller is who a server takes a caller for.
type Caller struct {
	Name   string   `json:"caller"`
	Scopes []string `json:"scopes"`
	// Login says whether the server offers a sign-in, and Expires when the caller's ends.
	Login    bool      `json:"login"`
	Expires  time.Time `json:"expires,omitzero"`
	Upstream *Upstream `json:"upstream,omitempty"`
}

// Upstream is what a tier fetches from.
type Upstream struct {
	URL   string `json:"url"`
	Kind  string `json:"kind"`
	Error string `json:"error,omitempty"`
}
