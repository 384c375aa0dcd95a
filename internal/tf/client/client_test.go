package client_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/registry"
)

func script(t *testing.T, dir, name, body string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	testbed.Must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	return path
}

func TestFindAsksARealClientOnce(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("TF_CLI_ARGS", "-json")
	for _, tool := range testbed.Clients(t) {
		memos := atomicfile.Folder{Dir: t.TempDir()}
		c, err := client.Find(t.Context(), tool.Path, memos)
		testbed.Must(t, err)
		if c.Name()+"-"+c.Version.String() != tool.Name || c.Wrapper || !c.Known || c.Platform != registry.ThisPlatform() {
			t.Errorf("%s is found as %+v", tool.Name, *c)
		}
		kept, _ := filepath.Glob(memos.Path("*"))
		if len(kept) != 1 {
			t.Fatalf("memos: %v", kept)
		}
		testbed.Must(t, os.WriteFile(kept[0], []byte("OpenTofu v7.7.7\non plan9_arm"), 0o600))
		if c, err = client.Find(t.Context(), tool.Path, memos); err != nil || c.String() != "OpenTofu 7.7.7" {
			t.Errorf("the memo was not used: %v, %v", c, err)
		}
	}
}

func TestFindAsksAWrapperEveryTime(t *testing.T) {
	dir, memos := t.TempDir(), atomicfile.Folder{Dir: t.TempDir()}
	script(t, dir, "terraform", `echo "Terraform v$PICKED"`)
	t.Setenv("PATH", dir)
	for _, version := range []string{"1.5.7", "1.16.0-rc1"} {
		t.Setenv("PICKED", version)
		c, err := client.Find(t.Context(), "", memos)
		testbed.Must(t, err)
		if c.String() != "Terraform "+version || !c.Wrapper {
			t.Errorf("%s is found as %+v", version, *c)
		}
	}
}

func TestFindSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	for path, want := range map[string]string{
		"":                                    "neither tofu nor terraform is on PATH",
		"absent":                              `cannot run the client "absent"`,
		script(t, dir, "other", "echo vim 9"): "is neither OpenTofu nor Terraform",
		script(t, dir, "ill", "echo no >&2; exit 3"): "exit status 3; check --tf-path\nno",
	} {
		if _, err := client.Find(t.Context(), path, atomicfile.Folder{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", path, err, want)
		}
	}
}
