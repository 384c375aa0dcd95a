package main

import (
	"runtime/debug"
	"testing"
)

func TestEveryKindOfBuildNamesItsCommit(t *testing.T) {
	const unfilled = "$Format"
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: "c0ffee"}}
	for name, c := range map[string]struct {
		version, given, archived string
		settings                 []debug.BuildSetting
		want                     string
	}{
		"a checkout":               {"v1.0.0", "", unfilled, checkout, "c0ffee"},
		"one with changes":         {"v1.0.0+dirty", "", unfilled, append(checkout, debug.BuildSetting{Key: "vcs.modified", Value: "true"}), "c0ffee-dirty"},
		"make, a release or image": {"(devel)", "abc123", unfilled, nil, "abc123"},
		"an archive in a checkout": {"(devel)", "", "def456", checkout, "def456"},
		"go install of a branch":   {"v0.0.0-20260102030405-0123456789ab", "", unfilled, nil, "0123456789ab"},
		"go install of a tag":      {"v1.2.0", "", unfilled, nil, "v1.2.0"},
		"files with no history":    {"(devel)", "", unfilled, nil, ""},
	} {
		if got := commitOf(&debug.BuildInfo{Main: debug.Module{Version: c.version}, Settings: c.settings}, c.given, c.archived); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
