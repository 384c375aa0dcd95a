package rules

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tfcache/tfcache/internal/usertext"
)

// Document is a policy as a server sends it, and as a machine remembers it.
type Document struct {
	// Sets has the server's own rules first, and then those of the servers above it.
	Sets []WrittenSet `json:"sets"`
}

// WrittenSet is a [Set] in a [Document].
type WrittenSet struct {
	// Upstream names the server that the rules come from, if that is not the one that was asked.
	Upstream            string        `json:"upstream,omitempty"`
	Providers           WrittenLists  `json:"providers"`
	Modules             WrittenLists  `json:"modules"`
	MinReleaseAge       int64         `json:"min_release_age_seconds,omitempty"`
	MinReleaseAgeExcept []WrittenRule `json:"min_release_age_except,omitempty"`
}

// WrittenLists are the rules for one kind of package.
type WrittenLists struct {
	Allow []WrittenRule `json:"allow,omitempty"`
	Deny  []WrittenRule `json:"deny,omitempty"`
	// NeedsAllow is set if the server has allow rules, even ones that the caller may not see.
	NeedsAllow bool `json:"needs_allow,omitempty"`
}

// WrittenRule is one rule.
type WrittenRule struct {
	Rule   string `json:"rule"`
	Reason string `json:"reason,omitempty"`
}

// ThisServer is the owner of a server's own rules.
const ThisServer = "this server"

// Document leaves out the rules that name a namespace which the caller may not read.
func (p Policy) Document(mayRead func(namespace string) bool) Document {
	write := func(all []Rule) (written []WrittenRule) {
		for _, r := range all {
			if r.readableBy(mayRead) {
				written = append(written, WrittenRule{r.text, r.reason})
			}
		}
		return written
	}
	writeLists := func(l lists) WrittenLists { return WrittenLists{write(l.allow), write(l.deny), l.needsAllow} }
	document := Document{Sets: []WrittenSet{}}
	for _, set := range p {
		written := WrittenSet{"", writeLists(set.providers), writeLists(set.modules), int64(set.minAge / time.Second), write(set.exceptions)}
		if set.Owner != ThisServer {
			written.Upstream = set.Owner
		}
		document.Sets = append(document.Sets, written)
	}
	return document
}

func (r Rule) readableBy(mayRead func(namespace string) bool) bool {
	return !slices.ContainsFunc(r.namespaces(), func(namespace string) bool { return namespace != "*" && !mayRead(namespace) })
}

// Restrict returns a policy whose refusals of other packages list no rule that names a
// namespace which is not open to every caller.
func (p Policy) Restrict(open func(namespace string) bool) Policy {
	p = slices.Clone(p)
	for i := range p {
		for _, l := range []*lists{&p[i].providers, &p[i].modules} {
			l.allow = slices.Clone(l.allow)
			for j, r := range l.allow {
				l.allow[j].restricted = !r.readableBy(open)
			}
		}
	}
	return p
}

// Policy reads the document that the named server sent.
func (d Document) Policy(server string) (policy Policy, err error) {
	if d.Sets == nil {
		return nil, errors.New("it is not a list of rules")
	}
	read := func(kind Kind, written []WrittenRule) (all []Rule) {
		for _, w := range written {
			r, problem := ParseRule(kind, w.Rule+" # "+w.Reason)
			all, err = append(all, r), errors.Join(err, problem)
		}
		return all
	}
	readLists := func(kind Kind, w WrittenLists) lists {
		return lists{read(kind, w.Allow), read(kind, w.Deny), w.NeedsAllow || len(w.Allow) > 0}
	}
	for _, w := range d.Sets {
		policy = append(policy, Set{
			Owner: usertext.Printable(cmp.Or(w.Upstream, server)), providers: readLists(KindProvider, w.Providers), modules: readLists(KindModule, w.Modules),
			minAge: time.Duration(max(w.MinReleaseAge, 0)) * time.Second, exceptions: read(KindAny, w.MinReleaseAgeExcept),
		})
	}
	return policy, err
}
