// Package compat checks that all which users of the last release could rely on is
// still there: commands, flags, environment variables, config keys, routes, metrics
// and JSON fields. It learns them by running a binary, so that the same code reads
// the release and today's build.
package compat

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

const recordFile = "testdata/interface.txt"

var release = flag.String("release", "", "rewrite "+recordFile+" from the tfcache at this absolute `path`")

// examination collects one line for each thing that a binary is seen to offer.
type examination struct {
	*testbed.Bed
	t    *testing.T
	seen map[string]bool
}

func (e *examination) note(format string, args ...any) { e.seen[fmt.Sprintf(format, args...)] = true }

func TestAllThatTheReleaseOfferedIsStillThere(t *testing.T) {
	e := &examination{Bed: testbed.New(t), t: t, seen: map[string]bool{}}
	if *release != "" {
		testbed.Must(t, os.Symlink(*release, filepath.Join(e.Home, "tfcache")))
		e.Shell = e.With("PATH=" + e.Home + string(os.PathListSeparator) + e.OK("sh", "-c", `printf %s "$PATH"`).Stdout)
	}
	e.examineCommands()
	e.examineOutput()
	e.examineServer()
	if *release != "" {
		testbed.Must(t, os.WriteFile(recordFile, []byte(strings.Join(slices.Sorted(maps.Keys(e.seen)), "\n")+"\n"), 0o644))
	}

	record, err := os.ReadFile(recordFile)
	testbed.Must(t, err)
	for line := range strings.Lines(string(record)) {
		if line = strings.TrimSpace(line); !e.seen[line] {
			t.Errorf("the release had this, and it is gone: %s", line)
		}
	}
}
