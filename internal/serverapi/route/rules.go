package route

// The paths at which a server tells its rules, and the dates of a package's versions.
const (
	Rules    = API + "/v1/rules"
	Releases = API + "/v1/releases" // with ?provider= or ?module=
)

// WaitingHeader has the value [CallerWaits] in a request from tfcache, which knows its
// unit's pins and lock file. It gets the versions that are too new for a plain client.
const (
	WaitingHeader = "Tfcache-Waiting"
	CallerWaits   = "caller"
)
