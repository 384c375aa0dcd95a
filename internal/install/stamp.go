package install

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// stamp holds digests of what a unit's last init was given and the client does
// not record. It spares the unit an init, and stops one that would lack the
// backend's settings and so start on another state.
type stamp struct {
	backend, modules string
	// settings names the backend's settings that did not come from its block, with spaces between.
	settings string
	// typed says that the backend was given more than the values in backend,
	// which are those that an unasked init would give.
	typed bool
}

// backendGiven stands in a stamp for a digest of -backend-config that is not at hand.
const backendGiven = "given"

// keepStamp follows an init that succeeded. setsBackend says that the init
// started the backend's settings afresh.
func (u *unit) keepStamp(setsBackend bool) {
	last := u.readStamp()
	next := stamp{backend: last.backend, settings: last.settings, typed: last.typed}
	switch {
	case u.skipsBackend():
	case u.args.Has("backend-config"):
		next = stamp{backend: u.backendInputs()}
	case setsBackend:
		next = stamp{}
	}
	// The manifest does not tell whether it answers a call whose source is computed.
	if len(u.needs.Uninstalled) > 0 && len(u.readNeeds(false).Uninstalled) > 0 {
		next.modules = u.moduleInputs(u.readNeeds(true))
	}
	u.writeStamp(u.withSavedBackend(next))
}

// discountTyped follows an init that was given -backend-config beside that in
// initArgs. Later commands come with initArgs alone, which is no change.
func (u *unit) discountTyped(ctx context.Context, initArgs []string) error {
	call, err := u.unaskedInit(initArgs, io.Discard)
	if err != nil {
		return err
	}
	setup, err := u.unit(ctx, call)
	if err != nil || u.skipsBackend() || !setup.args.Has("backend-config") {
		return err
	}
	if last, own := u.readStamp(), setup.backendInputs(); last.backend != own {
		u.writeStamp(stamp{backend: own, modules: last.modules, settings: last.settings, typed: true})
	}
	return nil
}

// withSavedBackend notes which of the backend's saved settings are not the
// block's. That shows even an init that tfcache did not see, or that took the
// settings from the user's answers.
func (u *unit) withSavedBackend(s stamp) stamp {
	block := u.needs.Root.Backend
	var saved struct {
		Backend struct {
			Type   string
			Config map[string]json.RawMessage
		}
	}
	raw, _ := os.ReadFile(u.backendFile()) // with no file, there is nothing to decode
	if block == nil || block.Settings.Opaque || json.Unmarshal(raw, &saved) != nil || saved.Backend.Type != block.Type {
		return s
	}
	var names []string
	for name, encoded := range saved.Backend.Config {
		var value string
		_ = json.Unmarshal(encoded, &value) // only text can say where a state is
		if value != "" && value != block.Settings.Literal[name] && !slices.Contains(block.Settings.Computed, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	s.settings = strings.Join(names, " ")
	return s
}

// lacksSettings reports whether this init would give the backend less than the last one did.
func (u *unit) lacksSettings(last stamp) bool {
	given := tfconfig.BackendConfigNames(u.root, u.args.Values("backend-config"))
	if len(u.piped) == 0 && slices.ContainsFunc(strings.Fields(last.settings), func(name string) bool { return !slices.Contains(given, name) }) {
		return true
	}
	return last.typed || last.backend != "" && !u.args.Has("backend-config")
}

// backendInputs covers -backend-config, its files, and what the client made of them.
func (u *unit) backendInputs() string {
	values := u.args.Values("backend-config")
	return digest(slices.Concat(values, u.contents(values), u.contents([]string{u.backendFile()}))...)
}

// moduleInputs covers all that a module's source can be computed from.
func (u *unit) moduleInputs(needs tfconfig.Needs) string {
	inputs := slices.Concat(u.args.Values("var"), u.contents(u.args.Values("var-file")))
	for _, entry := range u.call.Env {
		if strings.HasPrefix(entry, "TF_VAR_") || strings.HasPrefix(entry, "TF_WORKSPACE=") {
			inputs = append(inputs, entry)
		}
	}
	dialect := u.client.Dialect()
	for _, dir := range needs.Dirs {
		names, _ := fs.Glob(os.DirFS(dir), "*")
		for _, name := range names {
			if dialect.IsConfigFile(name) || strings.Contains(name, ".tfvars") {
				inputs = append(inputs, name, u.contents([]string{filepath.Join(dir, name)})[0])
			}
		}
	}
	return digest(inputs...)
}

// contents reads files named from the root module. What is no file gives "".
func (u *unit) contents(paths []string) (texts []string) {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			path = u.root + string(filepath.Separator) + path // Join would take ".." past a link
		}
		var text []byte
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ = os.ReadFile(path)
		}
		texts = append(texts, string(text))
	}
	return texts
}

func digest(parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// backendFile is where the client keeps the backend's settings.
func (u *unit) backendFile() string { return filepath.Join(u.data, "terraform.tfstate") }

// workspaceFile is where the client keeps the name of the selected workspace.
func (u *unit) workspaceFile() string { return filepath.Join(u.data, "environment") }

// savedBackend is the type of the backend that was initialised, or "".
func (u *unit) savedBackend() string {
	var saved struct{ Backend struct{ Type string } }
	if raw, err := os.ReadFile(u.backendFile()); err != nil || json.Unmarshal(raw, &saved) != nil {
		return ""
	}
	return saved.Backend.Type
}

// notePath names a small file in the cache by what it is about.
func (u *unit) notePath(kind string, subject ...string) string {
	return u.options.Cache.Local(kind).Path(digest(subject...)[:32])
}

// readNote also dates the note, as pruning takes those that are long unused.
func readNote(path string) (string, bool) {
	text, err := os.ReadFile(path)
	if err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now())
	}
	return string(text), err == nil
}

// writeNote is neither atomic nor sure to succeed: a torn note matches nothing.
func (u *unit) writeNote(path, text string) {
	if old, ok := readNote(path); ok && old == text {
		return
	}
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(text), 0o600)
	}
	if err != nil {
		u.log.Debug("a note is not kept", zap.Error(err))
	}
}
