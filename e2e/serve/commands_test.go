package serve

import (
	"encoding/json"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestARunnerInstallsAndLocksWhatTheServerImported(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("plugins/registry.opentofu.org/corp/db/1.4.0/"+standin.ThisPlatform+"/terraform-provider-db", "#!/bin/sh\n")
	store := bed.Path("store")
	bed.OK("tfcache", "import", "plugins", "--cache-dir", store)
	server := bed.Serve("--cache-dir", store)

	for i, command := range [][]string{{"run", "--", "init"}, {"run", "--server-only", "--fast-init=false", "--", "init"}, {"lock"}} {
		root := unit(bed.With("TFCACHE_SERVER="+server.URL, "TFCACHE_TF_PATH=tofu", "TFCACHE_CACHE_DIR="+bed.Path(fmt.Sprint("cache", i))), fmt.Sprint("unit", i), "corp/db")
		root.OK("tfcache", command...)
		has(t, root.Read(".terraform.lock.hcl"), `"1.4.0"`, "h1:")
		// The origin never gave this package, so it must not pass for the origin's.
		has(t, root.OK("tfcache", "ls").Stdout, "corp/db (imported)")
	}
}

func TestATypedServerIsListedAndNeverTakenForTheLocalCache(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	store := bed.Path("store")
	bed.OK("tfcache", "warm", "--tf-path", "tofu", "--cache-dir", store, "acme/gadget@1.0.0", "acme/gadget@1.9.0")
	bed.OK("tfcache", "warm", "--tf-path", "tofu", "hashicorp/null")
	server := bed.Serve("--cache-dir", store, "--token-file", bed.Write("tokens", "secret"))
	has(t, bed.Run("tfcache", "ls", "--server", server.URL).Stderr, "needs a token")

	shell := through(bed, server.URL, "secret")
	var listed []struct{ Provider, Version string }
	testbed.Must(t, json.Unmarshal([]byte(shell.OK("tfcache", "ls", "--server", server.URL, "--json", "1.9").Stdout), &listed))
	if len(listed) != 1 || listed[0].Provider != "registry.opentofu.org/acme/gadget" || listed[0].Version != "1.9.0" {
		t.Errorf("it lists %v", listed)
	}
	for _, command := range [][]string{{"prune", "--max-size", "0"}, {"prune", "hashicorp/null"}, {"verify"}, {"import", "store"}, {"export", "--all", "all.tar"}} {
		result := shell.Run("tfcache", append(command, "--server", server.URL)...)
		if result.Exit != 1 || !strings.Contains(result.Stderr, "cannot work on the server") {
			t.Error(result)
		}
	}

	inherited := shell.With("TFCACHE_SERVER=" + server.URL)
	has(t, inherited.OK("tfcache", "ls").Stdout, "hashicorp/null")
	has(t, inherited.OK("tfcache", "prune", "--max-size", "0").Stdout, "hashicorp/null")
}

func TestConfigWriteNamesEveryStepThatIsLeft(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only there does the step of trusting a certificate leave the system alone")
	}
	bed := testbed.New(t)
	server := bed.Shell.Serve("--token-file", bed.Write("tokens", "secret"))
	host := strings.TrimPrefix(server.URL, "https://")
	write := []string{"config", "--write", "--tf-path", "tofu", "--server", server.URL}

	first := bed.OK("tfcache", write...)
	has(t, first.Stderr, "needs a token", fmt.Sprintf("credentials %q", host))
	steps := regexp.MustCompile(`fingerprint\s+(\S+)\s+then run:\s+export (SSL_CERT_FILE=\S+)`).FindStringSubmatch(first.Stderr)
	if steps == nil {
		t.Fatal(first)
	}
	has(t, server.Output(), steps[1])

	config := strings.TrimSpace(strings.TrimPrefix(first.Stdout, "Wrote "))
	bed.Write(config, bed.Read(config)+fmt.Sprintf("credentials %q { token = \"wrong\" }\n", host))
	shell := bed.With(steps[2])
	has(t, shell.OK("tfcache", write...).Stderr, "refuses your token")
	bed.Write(config, strings.Replace(bed.Read(config), "wrong", "secret", 1))
	if done := shell.OK("tfcache", write...); strings.Contains(done.Stderr, "next:") {
		t.Error(done)
	}
	unit(shell, "unit", "acme/gadget").OK("tofu", "init")
}
