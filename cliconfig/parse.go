package cliconfig

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"github.com/hashicorp/hcl/hcl/ast"
	"github.com/hashicorp/hcl/hcl/parser"
	"github.com/hashicorp/hcl/hcl/scanner"
	"github.com/hashicorp/hcl/hcl/token"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
)

const mayBreakSwitch = "plugin_cache_may_break_dependency_lock_file"

// file is one configuration file, in HCL 1 or JSON.
type file struct {
	path string
	text []byte
	main bool

	settings     settings
	installation *installation
	others       []setting         // what tfcache only passes on
	tfcacheHosts []*ast.ObjectItem // the host blocks that "tfcache config" wrote
}

// settings are the parts that merge across files.
type settings struct {
	pluginCacheDir string   // before its variables are expanded
	switches       []string // the boolean settings that are on
	hosts          map[svchost.Hostname]map[string]string
	credentials    map[svchost.Hostname]string // "" for a block with no token
	helper         *helper
}

type helper struct {
	name string
	args []string
}

// setting is a block or attribute, printed as HCL.
type setting struct{ name, text string }

func readFile(path string, terraform bool) (*file, error) {
	text, err := userfile.Read(path, userfile.Settings)
	if err != nil {
		return nil, fmt.Errorf("reading the CLI config: %w", err)
	}
	f, err := parseFile(path, text, terraform)
	if err != nil {
		return nil, fmt.Errorf("CLI config %s: %w", path, err)
	}
	return f, nil
}

func parseFile(path string, text []byte, terraform bool) (f *file, err error) {
	// The library panics on some escapes and numbers, quoting the text, which may be a token.
	defer func() {
		if recover() != nil {
			f, err = nil, remedy.Add(errors.New("it has a malformed string or number"), "correct it")
		}
	}()
	if nestsTooDeep(text) {
		return nil, remedy.Add(userfile.ErrTooDeep, "check that this is the right file")
	}
	tree, err := hcl.ParseBytes(text)
	if err != nil {
		return nil, syntaxError(text, err)
	}
	f = &file{path: path, text: text}
	if f.settings, err = decodeSettings(tree); err != nil {
		return nil, err
	}
	for _, item := range tree.Node.(*ast.ObjectList).Items {
		switch name := nameOf(item); name {
		case "provider_installation":
			if f.installation != nil {
				return nil, remedy.Add(errorAt(item, "this is a second provider_installation block"), "merge them into one")
			}
			if f.installation, err = decodeInstallation(item, terraform); err != nil {
				return nil, err
			}
			f.installation.file = f
		case "host":
			if _, block := item.Val.(*ast.ObjectType); block && len(item.Keys) == 2 && markOf(item) != nil {
				f.tfcacheHosts = append(f.tfcacheHosts, item)
			}
		case "oci_default_credentials":
			anchorDockerFiles(item, filepath.Dir(path))
			f.others = append(f.others, setting{name, printItem(item, "")})
		default:
			if !isMerged(name) {
				f.others = append(f.others, setting{name, printItem(item, "")})
			}
		}
	}
	return f, nil
}

// nestsTooDeep applies [userfile.MaxDepth] to HCL 1, in which each label of a
// block is a level too. Its scanner serves for JSON as well.
func nestsTooDeep(text []byte) bool {
	tokens := scanner.New(text)
	tokens.Error = func(token.Pos, string) {} // the parser reports it
	depth, labels := 0, 0
	for next := tokens.Scan(); next.Type != token.EOF && depth+labels <= userfile.MaxDepth; next = tokens.Scan() {
		switch next.Type {
		case token.IDENT, token.STRING:
			labels++
			continue
		case token.LBRACE, token.LBRACK:
			depth++
		case token.RBRACE, token.RBRACK:
			depth = max(depth-1, 0)
		}
		labels = 0
	}
	return depth+labels > userfile.MaxDepth
}

// isMerged reports whether decodeSettings reads this name. Like the client's
// decoder, it ignores letter case.
func isMerged(name string) bool {
	return slices.Contains([]string{
		"host", "credentials", "credentials_helper", "plugin_cache_dir",
		mayBreakSwitch, "disable_checkpoint", "disable_checkpoint_signature",
	}, strings.ToLower(name))
}

func decodeSettings(tree *ast.File) (settings, error) {
	type hostBlock struct {
		Services map[string]any `hcl:"services"`
	}
	type helperBlock struct {
		Args []string `hcl:"args"`
	}
	var raw struct {
		PluginCacheDir string                    `hcl:"plugin_cache_dir"`
		MayBreak       bool                      `hcl:"plugin_cache_may_break_dependency_lock_file"`
		NoCheckpoint   bool                      `hcl:"disable_checkpoint"`
		NoSignature    bool                      `hcl:"disable_checkpoint_signature"`
		Hosts          map[string]*hostBlock     `hcl:"host"`
		Credentials    map[string]map[string]any `hcl:"credentials"`
		Helpers        map[string]*helperBlock   `hcl:"credentials_helper"`
	}
	if err := hcl.DecodeObject(&raw, tree); err != nil {
		return settings{}, fmt.Errorf("a setting has the wrong form: %w", err)
	}

	s := settings{
		pluginCacheDir: raw.PluginCacheDir,
		hosts:          map[svchost.Hostname]map[string]string{},
		credentials:    map[svchost.Hostname]string{},
	}
	for name, on := range map[string]bool{mayBreakSwitch: raw.MayBreak, "disable_checkpoint": raw.NoCheckpoint, "disable_checkpoint_signature": raw.NoSignature} {
		if on {
			s.switches = append(s.switches, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(raw.Hosts)) {
		host, err := blockHost("host", name)
		if err != nil {
			return settings{}, err
		}
		// Only login.v1 is not a URL, and no command that installs uses it.
		s.hosts[host] = map[string]string{}
		for id, value := range raw.Hosts[name].Services {
			if address, ok := value.(string); ok {
				s.hosts[host][id] = address
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(raw.Credentials)) {
		host, err := blockHost("credentials", name)
		if err != nil {
			return settings{}, err
		}
		s.credentials[host], _ = raw.Credentials[name]["token"].(string)
	}
	if len(raw.Helpers) > 1 {
		return settings{}, remedy.Add(errors.New("it has more than one credentials_helper block"), "keep one")
	}
	for name, block := range raw.Helpers {
		s.helper = &helper{name, block.Args}
	}
	return s, nil
}

func blockHost(block, name string) (svchost.Hostname, error) {
	host, err := hostname.Parse(name)
	if err != nil {
		return "", fmt.Errorf("%s %q is not named by a hostname like registry.example.com: %w", block, name, err)
	}
	return host, nil
}

// anchorDockerFiles makes absolute the only paths that the client takes as
// relative to the file, so that they hold in a generated one.
func anchorDockerFiles(item *ast.ObjectItem, dir string) {
	body, ok := item.Val.(*ast.ObjectType)
	if !ok {
		return
	}
	for _, files := range body.List.Filter("docker_style_config_files").Items {
		ast.Walk(files.Val, func(node ast.Node) (ast.Node, bool) {
			if literal, ok := node.(*ast.LiteralType); ok {
				if path, ok := literal.Token.Value().(string); ok && !filepath.IsAbs(path) {
					literal.Token.Text, literal.Token.JSON = quote(filepath.Join(dir, path)), false
				}
			}
			return node, true
		})
	}
}

// syntaxError leaves out the parser's message wherever that could quote the
// file: the misplaced word may be a token.
func syntaxError(text []byte, err error) error {
	switch {
	case bytes.HasPrefix(text, []byte("\xef\xbb\xbf")):
		return remedy.Add(errors.New("it starts with a byte-order mark, which the client cannot read"), "save it as UTF-8 without one")
	case bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return remedy.Add(errors.New("it is UTF-16, which the client cannot read"), "save it as UTF-8 without a byte-order mark")
	}
	at, ok := errors.AsType[*parser.PosError](err)
	if !ok && isJSON(text) {
		return remedy.Add(errors.New("it is not valid JSON"), "check its quotes, commas and braces")
	} else if !ok {
		return remedy.Add(errors.New("it is not valid HCL"), "check its quotes, commas and braces")
	}
	place := fmt.Sprintf("line %d, column %d", at.Pos.Line, at.Pos.Column)
	cause, fix := "this is not valid HCL", "check the quotes, commas and braces"
	switch at.Err.Error() {
	case "literal not terminated":
		return fmt.Errorf("%s: a string has no closing quote", place)
	case "illegal char escape":
		cause, fix = "a backslash starts no escape", "double it, or write the path with /"
	case "illegal char":
		cause, fix = "this character cannot stand outside a string", "use straight double quotes and plain spaces"
	case "illegal UTF-8 encoding":
		cause, fix = "this is not UTF-8", "save the file as UTF-8"
	}
	return remedy.Add(fmt.Errorf("%s: %s", place, cause), fix)
}

func isJSON(text []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) }

func nameOf(item *ast.ObjectItem) string { return item.Keys[0].Token.Value().(string) }

func errorAt(item *ast.ObjectItem, format string, args ...any) error {
	line := max(item.Pos().Line, item.Assign.Line) // JSON keys carry no position
	return fmt.Errorf("line %d: %w", line, fmt.Errorf(format, args...))
}
