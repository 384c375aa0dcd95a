package route

// The paths that concern who a caller is.
const (
	Caller = API + "/v1/caller"
	Logins = API + "/v1/logins"
	Tier   = API + "/v1/tier" // what a server tells those that have it as their upstream

	OAuth     = "/oauth" // these need no token
	Authorize = OAuth + "/authorize"
	Token     = OAuth + "/token"
	Callback  = OAuth + "/callback"
	SignIn    = OAuth + "/login"
	SignOut   = OAuth + "/logout"
)

// RestrictedHeader comes with the 404 for anything in a namespace that the caller may not read.
const RestrictedHeader = "Tfcache-Restricted"
