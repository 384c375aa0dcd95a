package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

const referenceHead = `# Commands and settings

<!-- Generated from the commands' help by "make reference". -->

Every flag has two other spellings. The command line beats the environment, which beats the file.

| Where | Example | A flag that repeats |
|---|---|---|
| Command line | ~--cache-dir /data~ | give it again |
| Environment | ~TFCACHE_CACHE_DIR=/data~ | one value a line |
| The HCL file that ~--config~ names, or else [your own](laptop.md#settings) | ~cache_dir = "/data"~ | ~["a", "b"]~ |

One file can serve every command: each takes the keys that it has. Relative paths start at the working folder.
No setting is read from the estate. Sizes are written like ~500MB~ or ~1.5GiB~, and durations like ~90s~, ~30d~ or ~2w~.
~tfcache completion SHELL~ prints shell completions.

## Flags of every command

`

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	want := reference(newRoot(&globals{}))
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, _ := os.ReadFile(path)
	if difference := cmp.Diff(string(got), want); difference != "" {
		t.Errorf("%s is out of date; run make reference\n%s", path, difference)
	}
}

func reference(root *cobra.Command) string {
	return strings.ReplaceAll(referenceHead, "~", "`") + flagTable(root.PersistentFlags()) + commandsBelow(root)
}

func commandsBelow(parent *cobra.Command) (page string) {
	for _, command := range parent.Commands() {
		if command.Hidden {
			continue
		}
		text := command.Long
		if text == "" {
			text = command.Short + "."
		}
		if command.Example != "" {
			text += "\n\n" + command.Example
		}
		page += fmt.Sprintf("\n## %s\n\n```text\n%s\n\n%s\n```\n", command.CommandPath(), command.UseLine(), text)
		if command.HasAvailableLocalFlags() {
			page += "\n" + flagTable(command.LocalFlags())
		}
		page += commandsBelow(command)
	}
	return page
}

func flagTable(flags *pflag.FlagSet) string {
	table := "| Flag | Meaning |\n|---|---|\n"
	flags.VisitAll(func(f *pflag.Flag) {
		value, meaning := pflag.UnquoteUsage(f)
		switch f.DefValue {
		case "", "0", "0s", "0 B", "[]", "false":
		default:
			meaning += " (default: " + strings.Trim(f.DefValue, "[]") + ")"
		}
		name := strings.ReplaceAll(strings.TrimSpace("--"+f.Name+" "+value), "|", `\|`)
		table += fmt.Sprintf("| `%s` | %s |\n", name, strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace(meaning))
	})
	return table
}
