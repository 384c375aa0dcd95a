package route

// The paths of what a server publishes itself.
const (
	// Discovery is at the root of the server's host, and leads to Published.
	Discovery = "/.well-known/terraform.json"
	// Published has the registry protocols, below "providers" and "modules".
	Published = "/v1/published"
	// WithWithdrawn is the same, but its lists have the withdrawn versions too.
	WithWithdrawn = "/v1/with-withdrawn"
	// PublishedAPI has a package at KIND/ADDRESS, and a version below that.
	PublishedAPI = API + "/v1/published"
)
