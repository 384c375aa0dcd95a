package report

// Removed is a unit that a change has deleted. Its resources are still there.
type Removed struct {
	// Name is the unit's, with its environment if it had one.
	Name string `json:"name"`
	// Destroy is one shell line that destroys it from the old commit.
	Destroy string `json:"destroy,omitempty"`
}
