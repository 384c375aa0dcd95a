package main

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tfcache/tfcache/registry"
)

// The linker sets release in a release build, and commit where Go cannot ask git.
var release, commit string

// archivedCommit is filled in by "git archive", as .gitattributes asks.
const archivedCommit = "$Format:%H$"

func buildInfo() *debug.BuildInfo {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info, &debug.BuildInfo{})
}

func version() string { return cmp.Or(release, buildInfo().Main.Version) }

// commitOf names the commit from which a program was built, or is empty. given is the
// linker's word for it, and archived that of a source archive.
func commitOf(info *debug.BuildInfo, given, archived string) string {
	if given != "" {
		return given
	}
	// A source archive may be unpacked inside some other repository, which Go then asks.
	if !strings.HasPrefix(archived, "$") {
		return archived
	}
	for _, setting := range info.Settings {
		if setting.Key != "vcs.revision" {
			continue
		}
		if slices.Contains(info.Settings, debug.BuildSetting{Key: "vcs.modified", Value: "true"}) {
			return setting.Value + "-dirty"
		}
		return setting.Value
	}
	// "go install" of a branch or a commit gives a pseudo-version, which ends in the commit.
	if found := regexp.MustCompile(`\d{14}-([0-9a-f]{12})$`).FindStringSubmatch(info.Main.Version); found != nil {
		return found[1]
	}
	// "go install" of a tag records only the tag, which names the commit to git as well.
	if strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return ""
}

// versionText is what follows the program's name in the answer to "version" and to --version.
func versionText() string {
	return fmt.Sprintf("%s %s\ncommit %s", version(), registry.ThisPlatform(), cmp.Or(commitOf(buildInfo(), commit, archivedCommit), "unknown"))
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print tfcache's version, and the commit that it was built from",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "tfcache", versionText())
			return err
		},
	}
}
