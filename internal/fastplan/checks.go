package fastplan

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/fastplan/holdback"
	"github.com/tfcache/tfcache/internal/fastplan/probe"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/registry"
)

// The unit that a client is checked on. It has two provider configurations, each
// of which must get its own process, and a type that only its state has.
const (
	probeAddress = "tfcache.invalid/checks/probe"
	probeConfig  = `terraform {
  required_providers {
    probe = { source = "` + probeAddress + `" }
  }
}
provider "probe" { name = "first" }
provider "probe" {
  alias = "other"
  name  = "second"
}
data "probe_thing" "first" {}
data "probe_thing" "second" { provider = probe.other }
resource "probe_thing" "both" { name = "${data.probe_thing.first.name} ${data.probe_thing.second.name}" }
`
	probeState = `{"version": 4, "serial": 1, "lineage": "checks", "resources": [{
  "mode": "managed", "type": "probe_relic", "name": "old", "provider": "provider[\"` + probeAddress + `\"]",
  "instances": [{"schema_version": 0, "attributes": {"name": "old"}}]}]}`
	probeLock = "provider \"" + probeAddress + "\" {\n  version = \"1.0.0\"\n  hashes  = [%q]\n}\n"
)

// trial runs one client on the probe's unit, with and without the proxy.
type trial struct {
	planner Planner // with records of its own, which go with the unit
	call    client.Call
	dir     string
	pkg     installed
}

// runChecks returns an error only if the client was not at fault.
func (p *Planner) runChecks(ctx context.Context, call client.Call) (verdict Verdict, err error) {
	scratch, err := p.Scratch()
	if err != nil {
		return verdict, err
	}
	dir, err := os.MkdirTemp(scratch, "checks")
	if err != nil {
		return verdict, err
	}
	defer os.RemoveAll(dir)
	t := &trial{planner: Planner{Launch: p.Launch, Records: records.In(atomicfile.Folder{Dir: dir})}, call: call, dir: dir}
	provider, err := t.install(ctx)
	if err != nil {
		return verdict, err
	}
	defer provider.Close()

	checks := []struct {
		name string
		run  func(context.Context) error
	}{
		{"it plans the same with attached providers", t.comparePlans},
		{"it applies a plan that was made with attached providers", t.applyPlan},
	}
	for _, check := range checks {
		err := check.run(ctx)
		if _, differs := errors.AsType[fault](err); differs && ctx.Err() == nil {
			return Verdict{Failure: fmt.Sprintf("%s: %v", check.name, err)}, nil
		} else if err = cmp.Or(err, ctx.Err()); err != nil {
			return verdict, err
		}
	}
	crashed, err := t.runPlain(ctx, []string{probe.CrashVariable + "=1"}, "validate")
	return Verdict{PrintsCrashes: strings.Contains(crashed.text, "Stack trace from")}, cmp.Or(err, ctx.Err())
}

// install sets the unit up as an init would have.
func (t *trial) install(ctx context.Context) (_ *probe.Probe, err error) {
	pkg := registry.Package{Provider: tfaddr.MustParseProviderSource(probeAddress), Version: versions.MustParseVersion("1.0.0"), Platform: t.call.Client.Platform}
	folder := datadir.Dir(filepath.Join(t.dir, datadir.DefaultName)).ProviderDir(pkg).Path
	provider, err := probe.Start(t.dir, filepath.Join(folder, "terraform-provider-probe"))
	if err != nil {
		return nil, err
	}
	if t.pkg, err = readPackage(folder, pkg.Provider, lockfile.Entry{Version: pkg.Version}); err == nil {
		t.pkg.large = true
		t.pkg.hash, err = t.pkg.files.Hash(ctx, t.planner.Records)
	}
	files := map[string]string{"main.tf": probeConfig, "terraform.tfstate": probeState, lockfile.Name: fmt.Sprintf(probeLock, t.pkg.hash), "empty.tfrc": ""}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(t.dir, name), []byte(text), 0o600))
	}
	if err != nil {
		provider.Close()
		return nil, err
	}
	return provider, nil
}

// outcome is how a client ended.
type outcome struct {
	exit int
	text string
}

// comparePlans also checks that a call reveals a type which only the state has.
func (t *trial) comparePlans(ctx context.Context) error {
	// A client that is slow to take the state's lock says so, which would look like a difference.
	args := []string{"plan", "-out=plan", "-input=false", "-no-color", "-lock=false"}
	plain, err := t.runPlain(ctx, nil, args...)
	if err != nil {
		return err
	}
	attached, err := t.runAttached(ctx, schema.Types{probe.Thing: true}, args...)
	if err != nil {
		return err
	}
	return compare(plain, attached)
}

// applyPlan shows that the plan file holds the lock file's entry, which the plain client checks.
func (t *trial) applyPlan(ctx context.Context) error {
	applied, err := t.runPlain(ctx, nil, "apply", "-no-color", "plan")
	if err == nil && applied.exit != 0 {
		return fault{fmt.Errorf("it exited %d: %.300s", applied.exit, strings.TrimSpace(applied.text))}
	}
	return err
}

// duration matches how long a read took, which differs from run to run.
var duration = regexp.MustCompile(`after \d+s`)

// compare ignores the order of lines, since a client reads its data sources side by side.
func compare(plain, attached outcome) error {
	if plain.exit != 0 {
		return fault{fmt.Errorf("even without them it exited %d: %.300s", plain.exit, strings.TrimSpace(plain.text))}
	}
	lines := func(o outcome) []string { return slices.Sorted(strings.Lines(duration.ReplaceAllString(o.text, ""))) }
	want, got := lines(plain), lines(attached)
	if attached.exit == 0 && slices.Equal(want, got) {
		return nil
	}
	extra := slices.DeleteFunc(got, func(line string) bool { return slices.Contains(want, line) })
	return fault{fmt.Errorf("it exited %d, and printed other text: %.300q", attached.exit, strings.Join(extra, ""))}
}

// callFor keeps the user's folder and variables, by which a version manager picks
// the client, but none of the variables that the client itself reads.
func (t *trial) callFor(args []string, output *bytes.Buffer) client.Call {
	env := slices.DeleteFunc(slices.Clone(t.call.Env), func(entry string) bool { return strings.HasPrefix(entry, "TF_") })
	return client.Call{
		Client: t.call.Client, Dir: t.call.Dir, Args: append([]string{"-chdir=" + t.dir}, args...), Stdout: output, Stderr: output,
		Env: append(env, "TF_CLI_CONFIG_FILE="+filepath.Join(t.dir, "empty.tfrc"), "TF_DISABLE_PLUGIN_TLS=1", "CHECKPOINT_DISABLE=1", "GOGC=400"),
	}
}

func (t *trial) runPlain(ctx context.Context, env []string, args ...string) (outcome, error) {
	var output bytes.Buffer
	call := t.callFor(args, &output)
	call.Env = append(call.Env, env...)
	exit, err := t.planner.Launch(ctx, call)
	return outcome{exit, output.String()}, err
}

func (t *trial) runAttached(ctx context.Context, types schema.Types, args ...string) (outcome, error) {
	var stdout, stderr bytes.Buffer
	call := t.callFor(args, &stdout)
	call.Stderr = &stderr
	command, err := readCommand(call)
	if err != nil {
		return outcome{}, err
	}
	plan := &Plan{planner: &t.planner, log: zap.NewNop(), command: command, packages: []installed{t.pkg}, types: types}
	exit, err := plan.runAttached(ctx, t.dir, holdback.New(&stdout, &stderr, t.dir))
	return outcome{exit, stdout.String() + stderr.String()}, err
}
