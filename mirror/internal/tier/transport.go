package tier

import (
	"net/http"
	"strings"
)

// Marking returns a transport that puts the tier's [Mark] on requests to the upstream.
func (u *Upstream) Marking(next http.RoundTripper) http.RoundTripper {
	return markingTransport{u, next}
}

type markingTransport struct {
	upstream *Upstream
	next     http.RoundTripper
}

func (t markingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	u := t.upstream
	if !strings.EqualFold(r.URL.Host, u.root.Host) {
		return t.next.RoundTrip(r)
	}
	known := u.state.Load().Description
	r = r.Clone(r.Context())
	r.Header.Set(Header, Mark{Depth: known.Depth + 1, Stamp: known.Stamp()}.String())
	reply, err := t.next.RoundTrip(r)
	if err == nil && reply.Header.Get(Header) == Stale {
		u.Refresh(r.Context()) // so that a retry has the new description
	}
	return reply, err
}
