package registry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/idna"
)

// Guard keeps the addresses that an origin supplies (service URLs, redirects,
// download URLs, module locations) from leading to loopback, link-local or
// private ranges. The registry, mirror or server that the user named is not
// guarded. Behind a proxy, which resolves names itself, only the name is
// checked. The zero value allows no exception.
type Guard struct {
	ranges []netip.Prefix
	names  []string // ".example.com" stands for "*.example.com"

	// resolve stands in for DNS in tests.
	resolve func(ctx context.Context, network, name string) ([]netip.Addr, error)
}

var namePattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)

// NewGuard makes a guard with exceptions. Each is an address, a CIDR range, a
// host name or "*.domain".
func NewGuard(allow []string) (*Guard, error) {
	g := &Guard{}
	for _, entry := range allow {
		text := plainName(strings.TrimSpace(entry))
		if prefix, err := netip.ParsePrefix(text); err == nil {
			g.ranges = append(g.ranges, prefix)
		} else if addr, err := netip.ParseAddr(text); err == nil {
			g.ranges = append(g.ranges, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		} else if namePattern.MatchString(text) && !numeric(text) {
			g.names = append(g.names, strings.TrimPrefix(text, "*"))
		} else {
			return nil, fmt.Errorf("%q is not an address, range or host name: write it like 10.1.2.3, 10.0.0.0/8, files.example.com or *.example.com", entry)
		}
	}
	return g, nil
}

// GuardError says that an origin pointed at an address that the [Guard] refuses.
type GuardError struct {
	Host string
	Addr netip.Addr // not valid if the name alone was refused
}

func (e *GuardError) Error() string {
	where := e.Host
	if e.Addr.IsValid() && e.Addr.String() != e.Host {
		where += " (" + e.Addr.String() + ")"
	}
	return fmt.Sprintf("the origin points to %s, which is on a private network; if that is right, the server's operator must allow that host or range", where)
}

// The ranges that are not public, beyond those that netip knows.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),
	netip.MustParsePrefix("100.64.0.0/10"),    // carrier-grade NAT, and some clouds' metadata
	netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
	netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"), // IPv4-compatible
	netip.MustParsePrefix("64:ff9b:1::/48"),
	netip.MustParsePrefix("2001::/32"), // Teredo
	netip.MustParsePrefix("2002::/16"), // 6to4
	netip.MustParsePrefix("fec0::/10"),
}

// nat64 addresses reach the IPv4 address in their last four bytes.
var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// The domains that resolve only inside a network.
var privateDomains = []string{".localhost", ".localdomain", ".local", ".internal", ".lan", ".home.arpa", ".svc"}

func (g *Guard) allowsAddr(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	if nat64.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
	}
	holds := func(prefix netip.Prefix) bool { return prefix.Contains(addr) }
	public := addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc(reserved, holds)
	return public || slices.ContainsFunc(g.ranges, holds)
}

func (g *Guard) allowsName(name string) bool {
	return slices.ContainsFunc(g.names, func(allowed string) bool {
		return allowed == name || allowed[0] == '.' && strings.HasSuffix(name, allowed)
	})
}

// plainName is the name that a resolver would be given: the transport maps
// full-width digits and the like to ASCII.
func plainName(name string) string {
	if ascii, err := idna.Lookup.ToASCII(name); err == nil {
		name = ascii
	}
	return strings.TrimRight(strings.ToLower(name), ".")
}

// numeric reports a name that resolvers read as an address, like "0x7f.1". No
// top-level domain begins with a digit.
func numeric(name string) bool {
	last := name[strings.LastIndex(name, ".")+1:]
	return last == "" || last[0] >= '0' && last[0] <= '9'
}

// checkName decides by the name alone, for a request that a proxy will resolve.
func (g *Guard) checkName(host string) error {
	name := plainName(host)
	if addr, err := netip.ParseAddr(name); err == nil {
		if !g.allowsAddr(addr) {
			return &GuardError{Host: host, Addr: addr}
		}
		return nil
	}
	private := numeric(name) || !strings.Contains(name, ".") ||
		slices.ContainsFunc(privateDomains, func(domain string) bool { return strings.HasSuffix(name, domain) })
	if private && !g.allowsName(name) {
		return &GuardError{Host: host}
	}
	return nil
}

type dialer func(ctx context.Context, network, address string) (net.Conn, error)

// dial connects to the very addresses that it checked, so that a name cannot
// resolve one way for the check and another for the connection.
func (g *Guard) dial(ctx context.Context, dial dialer, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if g.allowsName(plainName(host)) {
		return dial(ctx, network, address)
	}
	resolve := g.resolve
	if resolve == nil {
		resolve = net.DefaultResolver.LookupNetIP
	}
	addrs, err := resolve(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs {
		if !g.allowsAddr(addr) {
			return nil, &GuardError{Host: host, Addr: addr.Unmap()}
		}
	}
	failures := errors.New("it has no address")
	for i, addr := range addrs {
		// An address that swallows packets must leave time for the next.
		attempt, cancel := ctx, func() {}
		if i < len(addrs)-1 {
			attempt, cancel = context.WithTimeout(ctx, 2*time.Second)
		}
		conn, err := dial(attempt, network, net.JoinHostPort(addr.Unmap().String(), port))
		cancel()
		if err == nil {
			return conn, nil
		}
		failures = err
	}
	return nil, failures
}

// wrap guards a transport. Direct connections get a pool of their own, so that
// none made for an unguarded request is reused.
func (g *Guard) wrap(open http.RoundTripper) http.RoundTripper {
	guarded := &guardedTransport{guard: g, open: open}
	if base, ok := open.(*http.Transport); ok {
		dial := dialer(base.DialContext)
		if dial == nil {
			dial = (&net.Dialer{}).DialContext
		}
		guarded.base, guarded.direct = base, base.Clone()
		guarded.direct.Proxy, guarded.direct.DialTLSContext = nil, nil
		guarded.direct.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			return g.dial(ctx, dial, network, address)
		}
	}
	return guarded
}

type guardedTransport struct {
	guard *Guard
	open  http.RoundTripper
	// Both are nil if open is of a kind whose connections cannot be seen.
	base, direct *http.Transport
}

func (t *guardedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.connectsDirectly(req) {
		return t.direct.RoundTrip(req)
	}
	if err := t.guard.checkName(req.URL.Hostname()); err != nil {
		return nil, err
	}
	return t.open.RoundTrip(req)
}

func (t *guardedTransport) connectsDirectly(req *http.Request) bool {
	if t.base == nil || t.base.Proxy == nil {
		return t.base != nil
	}
	proxy, err := t.base.Proxy(req)
	return proxy == nil && err == nil
}
