//go:build linux

package fastplan

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/client"
)

func TestWhichCommandsMayRunBehindTheProxy(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600); err != nil {
		t.Fatal(err)
	}
	// Each line may start with one variable.
	for line, want := range map[string]bool{
		"plan": true, "-chdir=. plan -out p -var a=b -target=a.b": true, "plan -destroy=false": true, "validate -json": true,
		"show -json p": true, "show -plan=p": true, "TF_LOG= plan": true,

		"apply": false, "apply p": false, "destroy": false, "import a.b c": false, "refresh": false, "test": false, "console": false,
		"show": false, "show -state": false, "show -config": false, "providers schema": false, "state show a.b": false,
		"plan -destroy": false, "TF_CLI_ARGS_plan=-destroy plan": false, "plan -help": false, "plan -invoke=action.a.b": false,
		"plan -var-file=pipe": false, "plan -var-file=/dev/fd/63": false, "plan -out=/dev/stdout": false, "show pipe": false,
		"TF_LOG_PROVIDER=info plan": false, "TF_REATTACH_PROVIDERS={} validate": false,
	} {
		call := client.Call{Dir: dir, Args: strings.Fields(line)}
		if strings.HasPrefix(line, "TF_") {
			call.Env, call.Args = call.Args[:1], call.Args[1:]
		}
		if _, err := readCommand(call); (err == nil) != want {
			t.Errorf("%s: got %v, want it to be taken: %v", line, err, want)
		}
	}
}

func TestWhichConfigurationsMayRunBehindTheProxy(t *testing.T) {
	for config, want := range map[string]bool{
		`terraform {` + "\n" + `backend "s3" {}` + "\n}":          true,
		`terraform {` + "\n" + `backend "remote" {}` + "\n}":      false,
		`terraform {` + "\n" + `cloud {}` + "\n}":                 false,
		`terraform {` + "\n" + `state_store "a_store" {}` + "\n}": false,
		`module "absent" { source = "acme/pet/null" }`:            false,
		`locals { piped = filebase64("/dev/fd/0") }`:              false,
	} {
		call := client.Call{Client: client.NewestOpenTofu(), Dir: t.TempDir(), Args: []string{"plan"}, Stdin: strings.NewReader("")}
		writeErr := os.WriteFile(filepath.Join(call.Dir, "main.tf"), []byte(config), 0o600)
		c, err := readCommand(call)
		if err != nil || writeErr != nil {
			t.Fatal(err, writeErr)
		}
		needs, err := c.readConfiguration(nil)
		if err == nil {
			_, err = c.typesNeeded(needs)
		}
		if (err == nil) != want {
			t.Errorf("%s: got %v, want it to be taken: %v", config, err, want)
		}
	}
}

func TestEveryWordIsTakenForAType(t *testing.T) {
	types := schema.Types{}
	err := addWords(types, strings.NewReader("\ufeff\r\nmoved { from = a_b.c }\"d-e\"/"+strings.Repeat("x", 5000)+" last"))
	delete(types, "")
	if got, want := slices.Sorted(maps.Keys(types)), []string{"a_b", "c", "d-e", "from", "last", "moved", "\ufeff"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
