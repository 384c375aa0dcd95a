// Command demo runs the example estate through bin/tfcache, cold and then warm,
// against the stand-in registry. It needs no account and no internet.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const estate = "examples/two-environments"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() error {
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	tofu, err := tools.OpenTofu.Path(checkout)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "tfcache-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	registry, err := startRegistry(scratch)
	if err != nil {
		return err
	}
	defer registry.Close()
	env := append(testbed.SealedEnv(registry, scratch, scratch, []string{filepath.Dir(tofu)}), "TERM="+os.Getenv("TERM"), "NO_COLOR="+os.Getenv("NO_COLOR"))

	for _, step := range []struct{ title, folder, args string }{
		{"Cold: an empty cache, and a copy of " + estate, "cold", "run -- init"},
		{"Warm: the same cache, and a fresh copy", "warm", "run -- init"},
		{"A plan of every unit, in order", "plan", "run -- plan"},
	} {
		dir := filepath.Join(scratch, step.folder)
		if err := os.CopyFS(dir, os.DirFS(filepath.Join(checkout, estate))); err != nil {
			return err
		}
		fmt.Printf("\n# %s\n$ tfcache %s\n", step.title, step.args)
		registry.Reset()
		command := exec.Command(filepath.Join(checkout, "bin", "tfcache"), strings.Fields(step.args)...)
		command.Dir, command.Env, command.Stdout, command.Stderr = dir, env, os.Stdout, os.Stderr
		if err := command.Run(); err != nil {
			return fmt.Errorf("tfcache %s: %w", step.args, err)
		}
		fmt.Printf("# The registry saw %s and sent %s.\n",
			quantity.Count(len(registry.Requests()), "request"), quantity.Size(registry.ArchiveBytes()))
	}
	return nil
}

// startRegistry gives the stand-in a slow line, so that a small provider's download can be seen.
func startRegistry(dir string) (*standin.Registry, error) {
	widget, err := testbed.LoadWidget()
	if err != nil {
		return nil, err
	}
	registry, err := standin.Start(dir)
	if err != nil {
		return nil, err
	}
	registry.SetLine(standin.Line{BytesPerSecond: 3e6, RoundTrip: 20 * time.Millisecond})
	return registry, testbed.Catalogue(registry, widget)
}
