package proof

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// outcome is what a command left in a unit, by path. The lock file and the
// providers' files have their contents, and other files only their names: those
// are the client's work on both sides, and hold random values.
type outcome map[string]string

func readOutcome(dir string) (outcome, error) {
	o := outcome{}
	return o, o.add(os.DirFS(dir), ".")
}

// add follows links, since the fast init links a folder that the client unpacks.
func (o outcome) add(unit fs.FS, name string) error {
	info, err := fs.Stat(unit, name)
	if err != nil {
		return err
	}
	if info.IsDir() {
		entries, err := fs.ReadDir(unit, name)
		for i := 0; err == nil && i < len(entries); i++ {
			err = o.add(unit, path.Join(name, entries[i].Name()))
		}
		return err
	}
	text, err := fs.ReadFile(unit, name)
	switch {
	case name == lockfile.Name:
		o[name] = fmt.Sprintf("%smode %v", text, info.Mode())
	case !strings.HasPrefix(name, ".terraform/providers/"):
		o[name] = ""
	case path.Ext(name) != ".lock" || len(text) > 0: // OpenTofu leaves the empty file that it locked
		o[name] = fmt.Sprintf("%sexecutable: %t", text, info.Mode()&0o100 != 0)
	}
	return err
}

// compareOutcomes names the first difference.
func compareOutcomes(alone, fast outcome) error {
	for _, name := range slices.Sorted(maps.Keys(alone)) {
		text, ok := fast[name]
		if !ok {
			return misbehaved("the client leaves %s, and tfcache would not", name)
		}
		if err := compareText(name, alone[name], text); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(fast)) {
		if _, ok := alone[name]; !ok {
			return misbehaved("tfcache would leave %s, and the client does not", name)
		}
	}
	return nil
}

func compareText(name, alone, fast string) error {
	const end = "the end of the file"
	aloneLines, fastLines := append(strings.Split(alone, "\n"), end), append(strings.Split(fast, "\n"), end)
	for i := range min(len(aloneLines), len(fastLines)) {
		if aloneLines[i] != fastLines[i] {
			return misbehaved("line %d of %s is `%s` from the client, and `%s` from tfcache", i+1, name, aloneLines[i], fastLines[i])
		}
	}
	return nil
}

// replacedWarning is the one warning that the fast init gives in its own words.
const replacedWarning = "Warning: Incomplete lock file information"

// compareOutput allows the fast init to differ only in the progress lines about
// providers. It may neither say what the client does not, nor lose a warning.
func compareOutput(alone, fast result) error {
	aloneLines, fastLines := messages(alone), messages(fast)
	for _, line := range fastLines {
		if !strings.HasPrefix(line, "- ") && !slices.Contains(aloneLines, line) {
			return misbehaved("the fast init would print `%s`, and the client does not", line)
		}
	}
	for _, line := range aloneLines {
		if strings.HasPrefix(line, "Warning") && !strings.HasPrefix(line, replacedWarning) && !slices.Contains(fastLines, line) {
			return misbehaved("the client prints `%s`, and the fast init would not", line)
		}
	}
	return nil
}

// messages are the lines that a user reads. They lose a diagnostic's frame, and
// of a line of JSON only the message is left.
func messages(r result) (lines []string) {
	for line := range strings.Lines(r.output()) {
		var event struct {
			Message string `json:"@message"`
		}
		if json.Unmarshal([]byte(line), &event) == nil {
			line = event.Message
		}
		line = strings.Trim(line, " \t\r\n╷│╵")
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}
