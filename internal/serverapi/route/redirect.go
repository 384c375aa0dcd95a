package route

const (
	// Redirect is the path that says where the server sends a caller for archives.
	Redirect = API + "/v1/redirect"
	// BucketHeader marks a redirect to the server's bucket. A caller that does not get
	// through may ask again with [NoRedirect].
	BucketHeader = "Tfcache-Bucket"
	// NoRedirect is a word in the User-Agent that makes a server send an archive itself. That is
	// the one header that a user can add to for a plain client, with TF_APPEND_USER_AGENT.
	NoRedirect = "no-redirect"
)
