// Package tier lets one server fill itself from another, or from a network mirror.
//
// A tier asks its upstream for a [Description], which says what is restricted
// there, and keeps the last one for outages. It puts a [Mark] on every request,
// by which the upstream notices a loop, or a tier whose description is out of date.
package tier

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/rules"
)

// Description is what a server tells the tiers below it.
type Description struct {
	// Depth is how many servers and mirrors lie between the server and the origins.
	Depth int `json:"depth"`
	// Registries are the host names of the tfcache servers above it, which may publish.
	Registries []svchost.Hostname `json:"registries,omitempty"`
	// Restricted has the restricted namespaces that the caller may read. Hidden has
	// a digest of each other one, which is enough to stop serving cached copies.
	Restricted []string `json:"restricted,omitempty"`
	Hidden     []string `json:"hidden,omitempty"`
	// Redirects is the server's value of the header Tfcache-Redirect.
	Redirects string `json:"redirects,omitempty"`
	// Rules are those that bind the server, and so the tiers below it. An older server tells none.
	Rules *rules.Document `json:"rules,omitempty"`
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// Audience says who on a tier may read a folded namespace.
func (d Description) Audience(namespace string) rights.Audience {
	switch {
	case len(d.Hidden) > 0 && slices.Contains(d.Hidden, digestOf(namespace)):
		return rights.Nobody
	case slices.Contains(d.Restricted, namespace):
		return rights.Readers
	}
	return rights.Everybody
}

// For returns the description that a caller with these rights may see.
func (d Description) For(caller rights.Rights) Description {
	all := d.Restricted
	d.Restricted, d.Hidden = nil, slices.Clone(d.Hidden)
	for _, namespace := range all {
		if caller.MayRead(namespace) {
			d.Restricted = append(d.Restricted, namespace)
		} else {
			d.Hidden = append(d.Hidden, digestOf(namespace))
		}
	}
	slices.Sort(d.Hidden) // the order of their names is none of the caller's business
	return d
}

// Stamp stands for the set of restricted namespaces, whoever may read them. It is empty for none.
func (d Description) Stamp() string {
	digests := slices.Clone(d.Hidden)
	for _, namespace := range d.Restricted {
		digests = append(digests, digestOf(namespace))
	}
	if len(digests) == 0 {
		return ""
	}
	slices.Sort(digests)
	return digestOf(strings.Join(slices.Compact(digests), " "))
}

// Header carries a [Mark] in a request. In the reply it is [Current] or [Stale].
const Header = "Tfcache-Tier"

// What a server says of the description on which a tier based its request.
const (
	Current = "current"
	Stale   = "stale"
)

// maxHops ends a request for a description that is going round in circles.
const maxHops = 8

// ErrLoop says that servers are each other's upstream.
var ErrLoop = errors.New("the upstreams form a loop, or a chain of more than " + strconv.Itoa(maxHops) + " servers")

// Mark is what a tier says of itself in a request.
//
// Downloads are shared among callers, so a request cannot list the servers that it
// has passed. Instead a server answers only those deeper than itself, which no
// loop can be all the way round, whichever replicas a load balancer picks.
type Mark struct {
	Depth int
	Stamp string
	// Hops counts the servers that have passed on a request for a description.
	Hops int
}

// MarkOf reports false for a request that does not come from a tier.
func MarkOf(r *http.Request) (Mark, bool) {
	text := r.Header[Header]
	if len(text) == 0 {
		return Mark{}, false
	}
	// What cannot be read counts as zero, which is refused as a loop.
	values, _ := url.ParseQuery(text[0])
	depth, _ := strconv.Atoi(values.Get("depth"))
	hops, _ := strconv.Atoi(values.Get("hops"))
	return Mark{Depth: depth, Stamp: values.Get("stamp"), Hops: max(hops, 0)}, true
}

func (m Mark) String() string {
	return url.Values{"depth": {strconv.Itoa(m.Depth)}, "stamp": {m.Stamp}, "hops": {strconv.Itoa(m.Hops)}}.Encode()
}
