// Package stamp remembers what a unit's last init was given and the client does
// not record. That spares the unit an init, and stops one that would lack the
// backend's settings and so start on another state.
package stamp

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// Stamp holds digests of the last init's inputs. One is empty if there were none.
type Stamp struct {
	Backend, Modules string
	// Settings names the backend's settings that did not come from its block, with spaces between.
	Settings string
	// Typed says that the user typed -backend-config values beside those in
	// Backend, which are the ones that an unasked init would give.
	Typed bool
}

// backendGiven stands in a stamp for a digest of -backend-config that is not at hand.
const backendGiven = "given"

// WithSavedBackend notes which of the backend's saved settings are not the
// block's. That shows even an init that tfcache did not see, or that took the
// settings from the user's answers.
func (s Stamp) WithSavedBackend(block *tfconfig.Backend, saved datadir.Backend) Stamp {
	if block == nil || saved.Type != block.Type {
		return s
	}
	var names []string
	for name := range saved.Config {
		// Only text can say where a state is.
		if value := saved.Text(name); value != "" && value != block.Settings.Literal[name] && !slices.Contains(block.Settings.Computed, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	s.Settings = strings.Join(names, " ")
	return s
}

// BackendInputs covers -backend-config, its files, and what the client made of them.
func (u Unit) BackendInputs(args client.Args) string {
	values := args.Values("backend-config")
	return Digest(slices.Concat(values, u.contents(values...), u.contents(u.Data.BackendFile()))...)
}

// ModuleInputs covers all that a source can be computed from, in the modules in dirs.
func (u Unit) ModuleInputs(call client.Call, args client.Args, dirs []string) string {
	inputs := slices.Concat(args.Values("var"), u.contents(args.Values("var-file")...))
	for _, entry := range call.Env {
		if strings.HasPrefix(entry, "TF_VAR_") || strings.HasPrefix(entry, "TF_WORKSPACE=") {
			inputs = append(inputs, entry)
		}
	}
	for _, dir := range dirs {
		names, _ := fs.Glob(os.DirFS(dir), "*")
		for _, name := range names {
			if call.Client.Dialect().IsConfigFile(name) || strings.Contains(name, ".tfvars") {
				inputs = append(inputs, name, u.contents(filepath.Join(dir, name))[0])
			}
		}
	}
	return Digest(inputs...)
}

// contents reads files named from the root module. What is no file gives "",
// and one that is too large to read gives its size and time.
func (u Unit) contents(paths ...string) (texts []string) {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = u.Root + string(filepath.Separator) + path // Join would take ".." past a link
		}
		text, _ := userfile.ReadRegular(path, userfile.Configuration)
		if info, err := os.Stat(path); err == nil && info.Size() > int64(userfile.Configuration) {
			text = fmt.Append(nil, info.Size(), info.ModTime().UnixNano())
		}
		texts = append(texts, string(text))
	}
	return texts
}

// Digest is a hash of some texts, in hexadecimal.
func Digest(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
