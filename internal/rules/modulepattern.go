package rules

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/hostname"
)

// origin tells a registry's module from one in git, a bucket or an archive.
type origin int

const (
	fromAnywhere origin = iota
	fromRegistry
	fromElsewhere
)

// moduleAddress is a source without what makes no other package: its scheme, login,
// letter case, ".git" and sub-folder. So one rule covers a repository by HTTPS and by SSH.
type moduleAddress struct {
	origin origin
	getter string // as in "git::"; or else the scheme
	host   string
	path   []string
	ref    string

	login, subdir string
	query         url.Values
}

// s3Host matches each name of S3, and captures any bucket in it. A bucket's name is the same in every region.
var s3Host = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:(.+)\.)?s3(?:\.dualstack)?(?:[.-][a-z]{2}(?:-[a-z]+)+-[0-9])?\.amazonaws\.com$`)
})

func splitModuleAddress(source string) (a moduleAddress) {
	rest, query, _ := strings.Cut(source, "?")
	a.query, _ = url.ParseQuery(query) // it keeps the pairs that it can read
	a.ref = cmp.Or(a.query.Get("ref"), a.query.Get("rev"), a.query.Get("tag"))
	for _, prefix := range []string{"refs/", "tags/", "heads/"} { // git takes a name with or without these
		a.ref = strings.TrimPrefix(a.ref, prefix)
	}
	if getter, after, forced := strings.Cut(rest, "::"); forced && !strings.ContainsAny(getter, "/[") {
		a.origin, a.getter, rest = fromElsewhere, strings.ToLower(getter), after
	}
	scheme, after, isURL := strings.Cut(rest, "://")
	if isURL {
		a.origin, a.getter, rest = fromElsewhere, cmp.Or(a.getter, strings.ToLower(scheme)), after
	}
	rest, a.subdir, _ = strings.Cut(rest, "//")
	a.host, rest, _ = strings.Cut(rest, "/")
	if at := strings.LastIndex(a.host, "@"); at >= 0 {
		a.origin, a.login, a.host = fromElsewhere, a.host[:at], a.host[at+1:]
		if host, first, likeSCP := strings.Cut(a.host, ":"); likeSCP && !isURL {
			a.host, rest = host, first+"/"+rest
		}
	}
	if host, err := spellHost(a.host); err == nil {
		a.host = host
	}
	if inS3 := s3Host().FindStringSubmatch(a.host); inS3 != nil {
		a.host, rest = "s3.amazonaws.com", inS3[1]+"/"+rest
	}
	if unescaped, err := url.PathUnescape(rest); err == nil {
		rest = unescaped
	}
	rest = strings.TrimSuffix(strings.ToLower(path.Clean("/"+rest)), ".git")
	a.path = strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	return a
}

// modulePattern covers the modules at its address, and all below it.
type modulePattern struct {
	only   origin
	getter string
	host   string
	path   []string
	ref    string
}

// parseModulePattern refuses one that no module could match, or that would match
// more than it seems to.
func parseModulePattern(text string) (*modulePattern, error) {
	a := splitModuleAddress(text)
	p := &modulePattern{only: a.origin, host: a.host, path: a.path, ref: a.ref}
	if strings.Contains(text, "::") {
		p.getter = a.getter
	}
	a.query.Del("ref")
	switch {
	case strings.Contains(a.login, ":"), a.login != "" && strings.Contains(text, "://") && !strings.Contains(text, "ssh://"):
		return nil, errors.New("it holds a login, and a rule is shown to all whom it binds")
	case a.subdir != "":
		return nil, errors.New("it has a sub-folder, and a rule covers a whole package")
	case len(a.query) > 0:
		return nil, errors.New("it has a query other than ?ref=")
	case strings.ContainsAny(text, `[\`) || strings.HasPrefix(text, ".") || a.host == "" && !strings.Contains(text, "file://"):
		return nil, errors.New("it does not start with an address that a remote module can have")
	case a.host == "github.com" || a.host == "bitbucket.org": // the clients take neither for a registry
		p.only = fromElsewhere
		return p, nil
	case a.origin == fromElsewhere || strings.ContainsAny(a.host, ".:"):
		return p, nil
	}
	// What is left is a registry's address, with "*" for a host or with none.
	p.only = fromRegistry
	if len(p.path) == 2 {
		p.host, p.path = "*", slices.Insert(p.path, 0, p.host)
	}
	_, err := hostname.Module("example.com/" + strings.ReplaceAll(strings.Join(p.path, "/"), "*", "1"))
	if err != nil || len(p.path) != 3 || p.ref != "" {
		return nil, errors.New("it does not start with namespace/name/system, or with a host")
	}
	return p, nil
}

func (p *modulePattern) matches(a moduleAddress) bool {
	host, wanted := a.host, p.host
	if a.origin == fromElsewhere && !strings.Contains(wanted, ":") { // SSH and HTTPS have different ports
		host, _, _ = strings.Cut(host, ":")
	}
	if p.only != fromAnywhere && p.only != a.origin || p.getter != "" && p.getter != a.getter || !wildcard(wanted, host) || len(a.path) < len(p.path) {
		return false
	}
	return slices.EqualFunc(p.path, a.path[:len(p.path)], wildcard)
}
