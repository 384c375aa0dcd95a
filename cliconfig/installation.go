package cliconfig

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/token"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/remedy"
)

// Kind is a way for the client to get a provider.
type Kind int

// The kinds of [Method]. A caller leaves any that is not exported to the client.
const (
	Direct        Kind = iota // the provider's own registry
	NetworkMirror             // a network_mirror block
	localKind                 // a filesystem or implied mirror, or dev_overrides
	otherKind                 // one that only the client knows, such as an OCI mirror
)

// Method is one place where the client looks for a provider.
type Method struct {
	Kind Kind
	// URL is a network mirror's base. Its path ends in "/".
	URL *url.URL
	// TrustAllHashes is a network mirror's trust_all_hashes.
	TrustAllHashes bool

	path string // of a local folder
}

// The blocks of provider_installation.
const (
	directBlock    = "direct"
	networkBlock   = "network_mirror"
	folderBlock    = "filesystem_mirror"
	ociBlock       = "oci_mirror"
	overridesBlock = "dev_overrides"
)

// installation is a provider_installation block.
type installation struct {
	file      *file
	body      *ast.ObjectType
	rules     []rule
	overrides map[tfaddr.Provider]string
}

// rule is one block inside provider_installation.
type rule struct {
	Method
	block            string
	include, exclude patterns
	attributes       []*ast.ObjectItem // all but include and exclude
	item             *ast.ObjectItem   // nil unless it came from a file
	fromTfcache      bool              // "tfcache config" wrote it
}

func (r rule) handles(provider tfaddr.Provider) bool {
	p := exactly(provider)
	return r.block != overridesBlock && !r.exclude.covers(p) && (len(r.include) == 0 || r.include.covers(p))
}

func networkRule(base *url.URL, include, exclude patterns) rule {
	return rule{
		Method: Method{Kind: NetworkMirror, URL: base}, block: networkBlock, include: include, exclude: exclude,
		attributes: []*ast.ObjectItem{attribute("url", token.STRING, quote(base.String()))},
	}
}

func folderRule(path string, include patterns) rule {
	return rule{
		Method: Method{Kind: localKind, path: path}, block: folderBlock, include: include,
		attributes: []*ast.ObjectItem{attribute("path", token.STRING, quote(path))},
	}
}

// blockBody returns the inside of a block that takes no labels. In JSON the
// client cannot tell labels from nesting, and ignores them.
func blockBody(item *ast.ObjectItem) (*ast.ObjectType, error) {
	body, ok := item.Val.(*ast.ObjectType)
	if !ok || !item.Keys[0].Token.JSON && (item.Assign.Line != 0 || len(item.Keys) > 1) {
		return nil, errorAt(item, "write %s as a block, with no label or equals sign: %[1]s { … }", nameOf(item))
	}
	return body, nil
}

func decodeInstallation(item *ast.ObjectItem, terraform bool) (*installation, error) {
	body, err := blockBody(item)
	if err != nil {
		return nil, err
	}
	block := &installation{body: body, overrides: map[tfaddr.Provider]string{}}
	for _, item := range body.List.Items {
		body, err := blockBody(item)
		if err != nil {
			return nil, err
		}
		r := rule{block: nameOf(item), item: item, attributes: body.List.Items}
		if r.block == overridesBlock {
			err = block.decodeOverrides(body, terraform)
			r.Kind = localKind
		} else {
			err = r.decode(body, terraform)
		}
		if err != nil {
			return nil, errorAt(item, "%s: %w", r.block, err)
		}
		printRule(r, "") // a value that makes the library panic does so now, where that is handled
		block.rules = append(block.rules, r)
	}
	return block, nil
}

func (i *installation) decodeOverrides(body *ast.ObjectType, terraform bool) error {
	if slices.ContainsFunc(i.rules, func(r rule) bool { return r.block != overridesBlock }) {
		return errors.New("it must come before the other methods")
	}
	var paths map[string]string
	if err := hcl.DecodeObject(&paths, body); err != nil {
		return err
	}
	for address, path := range paths {
		full := address
		if !strings.Contains(full, "/") {
			full = "hashicorp/" + full
		}
		if strings.Count(full, "/") == 1 {
			full = defaultHost(terraform).String() + "/" + full
		}
		provider, err := hostname.Provider(full)
		if err != nil {
			return fmt.Errorf("%q is not a provider address: %w", address, err)
		}
		i.overrides[provider] = filepath.Clean(path)
	}
	return nil
}

func (r *rule) decode(body *ast.ObjectType, terraform bool) (err error) {
	var raw struct {
		URL     string   `hcl:"url"`
		Path    string   `hcl:"path"`
		Trusted bool     `hcl:"trust_all_hashes"`
		Include []string `hcl:"include"`
		Exclude []string `hcl:"exclude"`
		Comment string   `hcl:"//"`
	}
	if err = hcl.DecodeObject(&raw, body); err != nil {
		return err
	}
	switch {
	case r.block == directBlock:
	case r.block == ociBlock && !terraform:
		r.Kind = otherKind
	case r.block == folderBlock:
		r.Kind, r.path = localKind, raw.Path
		if r.path == "" {
			return errors.New("it needs a path")
		}
	case r.block == networkBlock:
		base, err := url.Parse(raw.URL)
		if err != nil || base.Scheme != "https" || base.Host == "" {
			return errors.New("it needs a url like https://mirror.example.com/providers/")
		}
		// The client resolves against the URL, which drops a last segment with no "/" after it.
		r.Kind, r.URL, r.TrustAllHashes = NetworkMirror, base.ResolveReference(&url.URL{Path: "./"}), raw.Trusted && !terraform
		r.fromTfcache = raw.Comment == tfcacheMark || markOf(r.item) != nil
	default:
		return remedy.Add(errors.New("the client has no such installation method"), "use direct, network_mirror, filesystem_mirror or dev_overrides")
	}
	r.attributes = slices.DeleteFunc(slices.Clone(r.attributes), func(item *ast.ObjectItem) bool {
		return slices.Contains([]string{"include", "exclude", "//"}, strings.ToLower(nameOf(item)))
	})
	if r.include, err = parsePatterns(raw.Include, terraform); err == nil {
		r.exclude, err = parsePatterns(raw.Exclude, terraform)
	}
	return err
}

// Methods lists where the client looks for a provider, in its order: it merges
// their version lists, and takes a package from the first that has it. A mirror
// folder that does not hold the provider is left out. With no method, the
// configuration forbids the provider.
func (c *Config) Methods(provider tfaddr.Provider) (methods []Method) {
	if c.installation != nil {
		if path, ok := c.installation.overrides[provider]; ok {
			methods = append(methods, Method{Kind: localKind, path: c.resolve(path)})
		}
	}
	for _, r := range c.rules() {
		if !r.handles(provider) {
			continue
		}
		if r.Kind == localKind {
			r.path = c.resolve(r.path)
			// A folder that cannot be searched fails the client, so it does count.
			if held, err := c.providersIn(r.path); err == nil && !slices.Contains(held, provider) {
				continue
			}
		}
		methods = append(methods, r.Method)
	}
	return methods
}

// HasDevOverrides reports whether any provider is in dev_overrides.
func (c *Config) HasDevOverrides() bool {
	return c.installation != nil && len(c.installation.overrides) > 0
}

// DevOverridden reports whether a provider is in dev_overrides.
func (c *Config) DevOverridden(provider tfaddr.Provider) bool {
	return c.installation != nil && c.installation.overrides[provider] != ""
}

// rules returns the user's rules, or the client's implied ones spelled out.
func (c *Config) rules() []rule {
	if c.installation != nil {
		return slices.Clone(c.installation.rules)
	}
	return c.impliedRules(append([]string{filepath.Join(c.workDir, "terraform.d", "plugins")}, c.paths.impliedMirrors()...))
}

// impliedRules takes a provider that one of dirs holds from there, and any other directly.
func (c *Config) impliedRules(dirs []string) (rules []rule) {
	var local []tfaddr.Provider
	for _, dir := range dirs {
		if held, _ := c.providersIn(dir); len(held) > 0 {
			rules, local = append(rules, folderRule(dir, allOf(held))), append(local, held...)
		}
	}
	return append(rules, rule{block: directBlock, exclude: allOf(local)})
}
