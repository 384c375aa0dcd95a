package modules

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	goversion "github.com/hashicorp/go-version"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestTheVersionThatAClientPicks(t *testing.T) {
	var listed []*goversion.Version
	for text := range strings.FieldsSeq("v1.0 1.10.0+first 1.10.0+second 1.9.0 2.0.0 2.1.0-rc1") {
		listed = append(listed, goversion.Must(goversion.NewVersion(text)))
	}
	for text, want := range map[string]string{
		"": "2.0.0", "~> 1.0": "1.10.0+first", "1": "1.0.0", ">= 2.0.1": "none", "< 2, != 1.10.0": "1.9.0",
		"= 2.1.0-rc1": "2.1.0-rc1", ">= 2.1.0-rc1": "left", "v2.1.0-rc1": "left", "latest": "left",
	} {
		got := "left"
		if c, err := parseConstraint(text); err == nil && c.checkUnambiguous() == nil {
			if got = "none"; c.newest(listed) != nil {
				got = c.newest(listed).String()
			}
		}
		if got != want {
			t.Errorf("%q gives %s; want %s", text, got, want)
		}
	}
}

func TestLinksResolveAsInAProcessThatRunsInTheUnit(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege")
	}
	top := testbed.TempDir(t)
	unit := filepath.Join(top, "envs", "unit")
	testbed.Must(t, os.MkdirAll(unit, 0o755))
	testbed.Must(t, os.MkdirAll(filepath.Join(top, "shared", "a", "b"), 0o755))
	for name, target := range map[string]string{"up": "../../shared", "chain": "up/a/b/..", "absolute": top + "/shared", "loop": "loop"} {
		testbed.Must(t, os.Symlink(target, filepath.Join(unit, name)))
	}
	t.Chdir(unit)
	for _, path := range []string{".", "../unit", "up/a", "chain/b", "absolute/a", "../../shared/a", "loop", "absent", unit + "/up"} {
		want, wantErr := filepath.EvalSymlinks(path)
		if got, err := withoutLinks(unit, path); got != want || (err == nil) != (wantErr == nil) {
			t.Errorf("%s gives %q, %v; want %q, %v", path, got, err, want, wantErr)
		}
	}
}
