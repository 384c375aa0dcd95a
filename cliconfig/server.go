package cliconfig

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/serverapi/route"
)

// tfcacheMark is the comment by which a later write knows the blocks of an earlier one.
const tfcacheMark = `Written by "tfcache config".`

// markOf returns that comment, if it stands directly above the item.
func markOf(item *ast.ObjectItem) *ast.Comment {
	if item.LeadComment != nil {
		if last := item.LeadComment.List[len(item.LeadComment.List)-1]; strings.TrimSpace(last.Text) == "# "+tfcacheMark {
			return last
		}
	}
	return nil
}

// Server is a tfcache server, for a plain client to use.
type Server struct {
	// URL is the server's root. Clients take a mirror only over https.
	URL *url.URL
	// Hosts are the registries that it answers for.
	Hosts []svchost.Hostname
	// Modules adds a host block for each public registry among them. The
	// client then sends that registry's token to the server.
	Modules bool
}

// Text returns a configuration that uses the server, for a user who has none.
func (s Server) Text() ([]byte, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	text := printInstallation(s.replaceDirect([]rule{{block: directBlock}}))
	for _, host := range s.moduleHosts() {
		text += "\n" + s.printHost(host)
	}
	return []byte(text), nil
}

func (s Server) check() error {
	switch {
	case s.URL == nil || s.URL.Scheme != "https":
		return remedy.Add(errors.New("the client takes a network mirror only over https"), "give the server's https:// address")
	case len(s.Hosts) == 0:
		return errors.New("the server answers for no registry")
	case s.Modules && len(s.moduleHosts()) == 0:
		return errors.New("modules are offered for the public registries only, since the client sends a registry's token to the server")
	}
	for _, host := range s.Hosts {
		if strings.Contains(host.String(), ":") {
			return fmt.Errorf("the client cannot use a network mirror for %s, a registry with a port", host.ForDisplay())
		}
	}
	return nil
}

func (s Server) mirrorURL() *url.URL { return s.URL.JoinPath(route.Mirror, "/") }

func (s Server) moduleHosts() (hosts []svchost.Hostname) {
	for _, host := range []svchost.Hostname{defaultHost(false), defaultHost(true)} {
		if s.Modules && slices.Contains(s.Hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// services restates the public registry's own provider service, which a host
// block would hide and "providers lock" needs.
func (s Server) services(host svchost.Hostname) map[string]string {
	return map[string]string{
		"modules.v1":   route.ForHost(s.URL, route.Modules, host),
		"providers.v1": "https://" + host.String() + "/v1/providers/",
	}
}

func (s Server) printHost(host svchost.Hostname) string {
	return "# " + tfcacheMark + "\n" + printHost(host, s.services(host))
}

func (s Server) served() patterns {
	var all []tfaddr.Provider
	for _, host := range s.Hosts {
		all = append(all, tfaddr.Provider{Hostname: host, Namespace: wildcard, Type: wildcard})
	}
	return allOf(all)
}

// replaceDirect sends to the server only what a direct rule would have fetched from
// one of the server's registries, so every other rule still holds.
// Where there is no such rule, the server comes after the user's own.
func (s Server) replaceDirect(rules []rule) (result []rule) {
	var claimed patterns
	for _, r := range rules {
		if part := s.servedPart(r); r.block == directBlock && len(part) > 0 {
			mirror := networkRule(s.mirrorURL(), part, r.exclude)
			mirror.fromTfcache = true
			r.exclude = slices.Concat(part, r.exclude)
			result = append(result, mirror)
		} else {
			claimed = append(claimed, r.include...)
		}
		result = append(result, r)
	}
	if len(result) > len(rules) || slices.ContainsFunc(rules, s.isMirror) {
		return result
	}
	// A rule that includes a whole registry says nothing of single providers.
	claimed = slices.DeleteFunc(claimed, func(p pattern) bool { return p.parts[1] == wildcard })
	mirror := networkRule(s.mirrorURL(), s.served(), claimed)
	mirror.fromTfcache = true
	return append(result, mirror)
}

func (s Server) isMirror(r rule) bool {
	return r.Kind == NetworkMirror && r.URL.String() == s.mirrorURL().String()
}

// servedPart is the part of a rule's providers that the server answers for.
func (s Server) servedPart(r rule) (part patterns) {
	for _, host := range s.served() {
		if len(r.include) == 0 || r.include.covers(host) {
			part = append(part, host)
			continue
		}
		for _, p := range r.include {
			if host.covers(p) {
				part = append(part, p)
			}
		}
	}
	return slices.DeleteFunc(part, r.exclude.covers)
}

// withoutTfcacheRules undoes an earlier replaceDirect.
func withoutTfcacheRules(rules []rule) (result []rule) {
	for i, r := range rules {
		if i > 0 && rules[i-1].fromTfcache && r.block == directBlock {
			r.exclude = slices.DeleteFunc(slices.Clone(r.exclude), func(p pattern) bool { return slices.Contains(rules[i-1].include, p) })
		}
		if !r.fromTfcache {
			result = append(result, r)
		}
	}
	return result
}
