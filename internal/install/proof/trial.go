package proof

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// trial is one run of one check. It has the same unit twice: one copy for the
// client alone, and one for tfcache.
type trial struct {
	*sandbox
	check check
	own   string // the folder that holds both copies
	env   client.Env
	err   error // what ended the trial early

	// quirks is for the measuring step, in which each check sets its own fields.
	quirks *client.Quirks
	// The last command of the client alone, and what it left.
	args    []string
	ran     result
	outcome outcome
	lock    lockfile.File

	// These are for the comparing step.
	measured *client.Client
	session  *install.Session
}

func (t *trial) aloneDir() string   { return filepath.Join(t.own, "alone") }
func (t *trial) tfcacheDir() string { return filepath.Join(t.own, "tfcache") }

// write puts files in both copies of the unit.
func (t *trial) write(unit files) error {
	return errors.Join(writeFiles(t.aloneDir(), unit), writeFiles(t.tfcacheDir(), unit))
}

// try runs the client alone, and returns how it ended.
func (t *trial) try(ctx context.Context, args ...string) (result, error) {
	return run(ctx, t.client, t.call(t.aloneDir(), t.env, args...))
}

// alone adds files to the unit, and runs a command that must succeed with the
// client alone. It notes what that leaves.
func (t *trial) alone(ctx context.Context, unit files, args ...string) (err error) {
	if err := t.write(unit); err != nil {
		return err
	}
	t.args = args
	if t.ran, err = t.try(ctx, args...); err != nil {
		return err
	}
	if err := t.ran.failure(args[0]); err != nil {
		return err
	}
	if t.outcome, err = readOutcome(t.aloneDir()); err != nil {
		return err
	}
	if t.lock, _, err = lockfile.Read(t.aloneDir()); err != nil {
		return misbehaved("tfcache cannot read the client's lock file: %s", strings.ReplaceAll(err.Error(), t.aloneDir()+string(filepath.Separator), ""))
	}
	return nil
}

// sameWithFastInit repeats the client's init as the fast init, which must end alike.
func sameWithFastInit(ctx context.Context, t *trial) error {
	var stdout, stderr strings.Builder
	call := t.call(t.tfcacheDir(), t.env, t.args...)
	call.Stdout, call.Stderr = &stdout, &stderr
	gaveUp, err := t.session.FastInitOnly(ctx, call)
	if err != nil {
		return err
	}
	if gaveUp != "" {
		return misbehaved("the fast init gave up: %s", gaveUp)
	}
	fast, err := readOutcome(t.tfcacheDir())
	if err != nil {
		return err
	}
	if err := compareOutcomes(t.outcome, fast); err != nil {
		return err
	}
	return compareOutput(t.ran, result{stdout: stdout.String(), stderr: stderr.String()})
}

// provider is the address of "namespace/type" on the client's own registry.
func (t *trial) provider(source string) tfaddr.Provider {
	namespace, kind := path.Split(source)
	return tfaddr.NewProvider(t.client.DefaultHost(), path.Clean(namespace), kind)
}

// build is a version of a provider for the client's own platform.
func (t *trial) build(source, version string) tinyPackage {
	return tinyPackage{path.Base(source), version, t.client.Platform}
}

// locks reports whether the client alone recorded a hash for a provider.
func (t *trial) locks(source string, hash registry.Hash) bool {
	return slices.Contains(t.lock[t.provider(source)].Hashes, hash)
}

// locked is a lock file's entry for the old version of a provider.
func (t *trial) locked(source, constraints string, hashes ...registry.Hash) string {
	if strings.Count(source, "/") == 1 {
		source = t.provider(source).String()
	}
	entry := fmt.Sprintf("provider %q {\n  version = %q\n", source, oldVersion)
	if constraints != "" {
		entry += fmt.Sprintf("  constraints = %q\n", constraints)
	}
	entry += "  hashes = [\n"
	for _, hash := range hashes {
		entry += fmt.Sprintf("    %q,\n", hash)
	}
	return entry + "  ]\n}\n"
}

// install adds the old version of a provider to a unit, as an earlier init left it.
func (t *trial) install(unit files, source string) {
	for name, text := range t.build(source, oldVersion).files() {
		unit[path.Join(".terraform/providers", t.provider(source).String(), oldVersion, t.client.Platform.String(), name)] = text
	}
}

// stateWith is a state file with one resource of a provider.
func (t *trial) stateWith(source string) string {
	return fmt.Sprintf(`{"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "proof", "outputs": {}, "resources": [
		{"mode": "managed", "type": "%s_thing", "name": "left", "provider": %q, "instances": [{"schema_version": 0, "attributes": {"id": "1"}}]}]}`,
		path.Base(source), fmt.Sprintf("provider[%q]", t.provider(source)))
}

// requires is a terraform block, from entries like "acme/widget ~> 1.0".
func requires(providers ...string) string {
	block := "terraform {\n  required_providers {\n"
	for _, provider := range providers {
		source, constraints, _ := strings.Cut(provider, " ")
		block += fmt.Sprintf("    %s = { source = %q, version = %q }\n", path.Base(source), source, constraints)
	}
	return block + "  }\n}\n"
}
