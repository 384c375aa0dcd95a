package tier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/registry"
)

// Kind is what an upstream has turned out to be. It is empty until that is known.
type Kind string

// The kinds of upstream.
const (
	Server Kind = "tfcache"
	Mirror Kind = "mirror"
)

const (
	// probeTimeout is within the ten seconds that clients give. Each hop gets hopMargin
	// less, so that a server whose own upstream is silent still answers in time.
	probeTimeout, hopMargin = 6 * time.Second, 500 * time.Millisecond
	maxDescriptionSize      = 1 << 20
)

// errRefused says that a tfcache server does not let the tier in.
var errRefused = errors.New("it does not accept this server's token")

// errNotServer says that whatever answered is no tfcache server, or lacks the route.
var errNotServer = errors.New("it no longer answers as the tfcache server that it was")

// errMarkDropped says that the upstream cannot tell the tier from a reader, and so would
// hand it restricted packages with no word of the restriction.
var errMarkDropped = errors.New("a proxy in front of it drops the header " + Header)

// isShutOut reports whether the upstream is up, and yet the tier cannot learn what it restricts.
func isShutOut(err error) bool { return errors.Is(err, errRefused) || errors.Is(err, errMarkDropped) }

// probe finds out what the upstream is. Any mirror will refuse, or misunderstand, both requests.
func (u *Upstream) probe(ctx context.Context, hops int, known record) (record, error) {
	if hops >= maxHops {
		return record{}, ErrLoop
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout-time.Duration(hops)*hopMargin)
	defer cancel()

	reply, err := u.get(ctx, route.Tier, hops)
	if err == nil && reply.marked {
		found := record{Kind: Server}
		return found, json.Unmarshal(reply.body, &found.Description)
	}
	if err != nil && !errors.Is(err, errNotServer) {
		return record{}, err
	}
	var unmarked struct {
		Depth *int `json:"depth"`
	}
	if json.Unmarshal(reply.body, &unmarked) == nil && unmarked.Depth != nil {
		return record{}, remedy.Add(errMarkDropped, "have it pass that header on, in requests and in replies")
	}
	// A proxy's 404 must not pass for the news that nothing is restricted any more.
	if known.Description.Stamp() != "" {
		return record{}, errNotServer
	}

	// A server from before there were tiers has nothing to describe.
	reply, err = u.get(ctx, route.Status, hops)
	var status struct {
		Started time.Time `json:"started"`
		Hosts   []string  `json:"hosts"`
	}
	switch {
	case err != nil && !errors.Is(err, errNotServer):
		return record{}, err
	case json.Unmarshal(reply.body, &status) == nil && !status.Started.IsZero() && status.Hosts != nil:
		return record{Kind: Server}, nil
	case known.Kind == Server:
		return record{}, errNotServer
	}
	return record{Kind: Mirror}, nil
}

type probeReply struct {
	body   []byte
	marked bool // by a server that knows of tiers
}

func (u *Upstream) get(ctx context.Context, path string, hops int) (probeReply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, u.root.JoinPath(path).String(), nil)
	if err != nil {
		return probeReply{}, err
	}
	request.Header.Set("User-Agent", "tfcache")
	request.Header.Set(Header, Mark{Depth: maxHops + 1, Hops: hops + 1}.String())
	if token := u.options.Token(); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := u.options.Transport.RoundTrip(request)
	if err != nil {
		return probeReply{}, &registry.OutageError{Host: u.root.Host, Cause: err}
	}
	defer response.Body.Close()
	reply, status := probeReply{marked: response.Header.Get(Header) != ""}, response.StatusCode
	isServer := reply.marked || strings.Contains(response.Header.Get("WWW-Authenticate"), `realm="tfcache"`)
	switch {
	case status == http.StatusOK:
		if reply.body, err = io.ReadAll(io.LimitReader(response.Body, maxDescriptionSize)); err != nil {
			return probeReply{}, &registry.OutageError{Host: u.root.Host, Cause: err}
		}
		return reply, nil
	case status == http.StatusLoopDetected:
		return probeReply{}, ErrLoop
	case isServer && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return probeReply{}, errRefused
	case reply.marked && status == http.StatusNotFound:
		return probeReply{}, remedy.Add(errors.New("that is a path inside a tfcache server"), "give the server's own URL")
	case reply.marked, status == http.StatusTooManyRequests, status >= http.StatusBadGateway:
		return probeReply{}, &registry.OutageError{Host: u.root.Host, Status: status}
	}
	return probeReply{}, errNotServer
}

// explain names the upstream in a probe's failure, and adds the remedy.
func (u *Upstream) explain(err error) error {
	named := fmt.Errorf("--upstream %s: %w", u.given, err)
	switch {
	case errors.Is(err, ErrLoop):
		return remedy.Add(named, "take --upstream off the server that should fetch from the origins")
	case errors.Is(err, errRefused):
		return remedy.Add(named, fmt.Sprintf("give it a token for %s, in TF_TOKEN_<host> or --origin-config", u.root.Host))
	}
	return named
}
