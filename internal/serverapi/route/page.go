package route

// The paths that only a server's page reads.
const (
	Signers = API + "/v1/signers" // who signed the cached archives of a version
	Verdict = API + "/v1/verdict" // what the rules say of a version
)
