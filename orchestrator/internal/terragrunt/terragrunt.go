// Package terragrunt asks Terragrunt what its units are, and has it assemble the
// root module that a client would be started in. It knows nothing of Terragrunt's language.
//
// Terragrunt is given a stand-in for the client, so no backend is reached, and a
// dependency has only its mock outputs.
package terragrunt

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// ErrOutOfReach is in the chain of the error for a unit that has no mistake, but cannot be read here and now.
var ErrOutOfReach = errors.New("only Terragrunt can tell what it needs")

// program is Terragrunt. It is safe for concurrent use.
type program struct {
	Options
	path    string // empty if it is not installed
	standIn string
}

// The stand-in gives the version that it is told, no outputs, and for "get" its folder.
const (
	bannerVariable = "TFCACHE_STAND_IN_BANNER"
	folderMark     = "tfcache-working-folder="

	unixStandIn = `#!/bin/sh
case "$1" in
*version) echo "$` + bannerVariable + `" ;;
output) echo '{}' ;;
get) printf '%s\n' "` + folderMark + `$PWD" ;;
esac
`
	windowsStandIn = "@echo off\r\nsetlocal EnableDelayedExpansion\r\n" +
		"if \"%~1\"==\"-version\" echo !" + bannerVariable + "!\r\n" +
		"if \"%~1\"==\"output\" echo {}\r\n" +
		"if \"%~1\"==\"get\" echo " + folderMark + "!CD!\r\n"
)

// find looks for Terragrunt on PATH, and writes the stand-in.
func find(options Options) (*program, error) {
	name, script := "stand-in", unixStandIn
	if runtime.GOOS == "windows" {
		name, script = "stand-in.cmd", windowsStandIn
	}
	p := &program{Options: options, standIn: filepath.Join(options.Scratch, name)}
	if path, err := process.LookPath("terragrunt", options.Env.Get("PATH"), "."); err == nil {
		p.path = path
	}
	return p, os.WriteFile(p.standIn, []byte(script), 0o700)
}

// run returns what Terragrunt prints on its standard output. It passes settings as
// variables, since not every command of Terragrunt's takes each as a flag.
func (p *program) run(ctx context.Context, dir string, as *client.Client, downloads string, args ...string) ([]byte, error) {
	banner := "Terraform v" + as.Version.String()
	if as.OpenTofu {
		banner = "OpenTofu v" + as.Version.String()
	}
	// With these it would leave the unit, reach a backend or start another client.
	unwanted := []string{
		"TG_ALL", "TG_CONFIG", "TG_WORKING_DIR", "TG_BACKEND_BOOTSTRAP", "TG_DEPENDENCY_FETCH_OUTPUT_FROM_STATE",
		"TG_PROVIDER_CACHE", "TERRAGRUNT_PROVIDER_CACHE", "TERRAGRUNT_TFPATH",
	}
	var stdout, stderr bytes.Buffer
	command := exec.Command(p.path, args...)
	command.Dir, command.Stdout, command.Stderr = dir, &stdout, &stderr
	command.Env = append(p.Env.Without(unwanted...),
		"PWD="+dir, bannerVariable+"="+banner, "TG_TF_PATH="+p.standIn, "TG_DOWNLOAD_DIR="+downloads, "TG_NO_AUTO_INIT=true", "TG_NO_AUTO_PROVIDER_CACHE_DIR=true",
		"TG_NON_INTERACTIVE=true", "TG_TF_FORWARD_STDOUT=true", "TG_NO_COLOR=true", "TG_LOG_LEVEL=error", "CHECKPOINT_DISABLE=1")
	exit, err := p.Processes.Run(ctx, command)
	if err == nil && exit != 0 {
		err = fmt.Errorf("terragrunt %s failed:\n%s", args[0], bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), err
}

// ask runs a command that prints JSON.
func ask[T any](ctx context.Context, p *program, dir string, args ...string) (answer T, _ error) {
	downloads, err := os.MkdirTemp(p.Scratch, "downloads")
	if err != nil {
		return answer, err
	}
	defer os.RemoveAll(downloads)
	text, err := p.run(ctx, dir, client.NewestOpenTofu(), downloads, args...)
	if err != nil {
		return answer, err
	}
	// What a run_cmd prints comes first, and the document starts on a line of its own.
	for len(text) > 0 {
		if json.Valid(text) {
			return answer, json.Unmarshal(text, &answer)
		}
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return answer, remedy.Add(fmt.Errorf("terragrunt %s printed no JSON", args[0]), "use Terragrunt 1.0 or later")
}

// component is one entry that "terragrunt find" prints. Its paths start from the folder that was searched.
type component struct {
	Type, Path   string
	Include      map[string]string
	Dependencies []string
}

// units maps the folder of each unit at or below dir to those of its dependencies. Stacks
// are first unfolded into their .terragrunt-stack folders, as by every run of Terragrunt's.
func (p *program) units(ctx context.Context, dir string) (map[string][]string, error) {
	search := func() ([]component, error) {
		return ask[[]component](ctx, p, dir, "find", "--json", "--include", "--dependencies")
	}
	found, err := search()
	if !p.Offline && slices.ContainsFunc(found, func(c component) bool { return c.Type == "stack" }) {
		if _, err = p.run(ctx, dir, client.NewestOpenTofu(), p.Scratch, "stack", "generate"); err == nil {
			found, err = search()
		}
	}
	// Older estates name the file that all units include terragrunt.hcl too.
	included := map[string]bool{}
	for _, c := range found {
		for _, file := range c.Include {
			included[estate.PathFrom(dir, file)] = true
		}
	}
	after := map[string][]string{}
	for _, c := range found {
		unit := estate.PathFrom(dir, c.Path)
		// A stack that was never unfolded stands for its units, so that they are not overlooked.
		if c.Type == "stack" && p.Offline && isFoldedStack(unit) || c.Type == "unit" && !included[filepath.Join(unit, "terragrunt.hcl")] {
			after[unit] = nil
			for _, dependency := range c.Dependencies {
				after[unit] = append(after[unit], estate.PathFrom(dir, dependency))
			}
		}
	}
	return after, err
}

func isFoldedStack(dir string) bool {
	_, stack := os.Stat(filepath.Join(dir, "terragrunt.stack.hcl"))
	_, units := os.Stat(filepath.Join(dir, ".terragrunt-stack"))
	return stack == nil && units != nil
}
