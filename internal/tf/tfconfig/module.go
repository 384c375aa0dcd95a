// Package tfconfig reads a folder's configuration as a client does, as far as
// that takes no evaluation: its backend, its module calls and the providers it
// needs. Whatever it does not fully understand becomes a [Doubt], never a guess.
// It hands the expressions that do need evaluation to package evaluate.
package tfconfig

import (
	"fmt"
	"path/filepath"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// Dialect says which client's rules apply.
type Dialect struct {
	OpenTofu bool
	// IgnoresTofuFiles is for OpenTofu before 1.8. Terraform always ignores them.
	IgnoresTofuFiles bool
	// IgnoresTestFiles is for Terraform before 1.6.
	IgnoresTestFiles bool
	// ReadsHiddenTests is for Terraform from 1.13, which reads files whose names
	// start with a dot in the test folder, and nowhere else.
	ReadsHiddenTests bool
	// ReadsTestProviders makes a provider block in a test file a requirement, as
	// in OpenTofu and in Terraform 1.6 to 1.8.
	ReadsTestProviders bool
	// ImportImpliesProvider is for older clients, in which an import always
	// requires the provider that its resource type implies.
	ImportImpliesProvider bool
}

// Host is the registry of an address that names none.
func (d Dialect) Host() svchost.Hostname {
	if d.OpenTofu {
		return registry.OpenTofuHost
	}
	return registry.TerraformHost
}

// Module is one folder's configuration, with its override files applied.
type Module struct {
	Dir string
	// Files are the configuration files that the client reads, as paths that
	// start with Dir. There are none in a folder without configuration.
	Files []string
	// Backend is the backend or cloud block, or nil.
	Backend *Backend
	// RequiredVersions are the constraints on the client's version, as written.
	RequiredVersions []string
	// ProviderBlocks are the local names of the provider blocks, sorted.
	ProviderBlocks []string
	// Calls are sorted by name.
	Calls []Call
	// UnsavedVariables is set if a saved plan may not supply every variable:
	// one is ephemeral, or the plan is encrypted and may need one to be read.
	UnsavedVariables bool
	// Providers are what this folder alone needs, less the built-in provider.
	Providers map[tfaddr.Provider]lockfile.Constraints
	// Bounds are the constraints in Providers, each where it is written.
	Bounds []Bound
	// Doubts say why Providers or Calls may be wrong or incomplete.
	Doubts []Doubt
	// OverLimit are the doubts about files that were too large to parse. The client
	// may accept such a file, so anything may be in it.
	OverLimit []Doubt

	dialect    Dialect
	localNames map[string]tfaddr.Provider
	imports    []Position
	readsState bool

	// Each of these does its work once.
	declarations func() *Declarations
	references   func() ([]reference, error)
	pathUses     func() ([]PathUse, error)
}

// Position is a place in a file. Line is 0 for the file as a whole.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Bound is one version argument of a provider.
type Bound struct {
	Provider    tfaddr.Provider
	Constraints lockfile.Constraints
	Position    Position
}

// Doubt is something that only the client can judge. It may well be an error.
type Doubt struct {
	Position Position
	Reason   string
}

func (d Doubt) String() string { return d.Position.String() + ": " + d.Reason }

// Settings are the arguments of a backend. A nested one has a dotted name, like
// "workspaces.name". The folder is taken for a root module, so path.module and
// path.root are ".".
type Settings struct {
	// Literal holds the strings, numbers and booleans that need no variable.
	Literal map[string]string
	// Computed holds the sorted names of those that need one.
	Computed []string
}

// Backend is where a root module keeps its state.
type Backend struct {
	// Type is the backend's label, or "cloud" for a cloud block.
	Type     string
	Settings Settings
	Position Position
}

// Hosted reports whether a type of backend is a service that its host's discovery
// document names, and that must be told a workspace at init.
func Hosted(backendType string) bool { return backendType == "cloud" || backendType == "remote" }

// Call is a module block, or the module of a test's run block.
type Call struct {
	Name string
	// Source and Version are empty if they are absent or computed.
	Source, Version string
	// Computed is set if the source or the version needs a variable.
	Computed bool
	Position Position
}

// Local reports whether the source is a path from the calling folder.
func (c Call) Local() bool {
	source := strings.ReplaceAll(c.Source, `\`, "/")
	return strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../")
}

// LocalDir is the folder that a local call in dir names. Links are not resolved.
func (c Call) LocalDir(dir string) string {
	return filepath.Join(dir, filepath.FromSlash(strings.ReplaceAll(c.Source, `\`, "/")))
}

// Load reads the configuration in dir. It fails only if the folder cannot be
// listed: a broken file is a Doubt, and gives what can be read of it.
func (m *Memo) Load(dir string, dialect Dialect) (*Module, error) {
	primary, overrides, err := dialect.configFiles(dir)
	if err != nil {
		return nil, err
	}
	merged := newMerger(dir, dialect)
	for _, path := range primary {
		merged.add(path, m.read(path, dialect, decodeConfig), false)
	}
	for _, path := range overrides {
		merged.add(path, m.read(path, dialect, decodeConfig), true)
	}
	return merged.finish(), nil
}
