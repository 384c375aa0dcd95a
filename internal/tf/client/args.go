package client

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/tfcache/tfcache/internal/remedy"
)

const argsVariable = "TF_CLI_ARGS"

// Args is a command line as the client reads it, with TF_CLI_ARGS and
// TF_CLI_ARGS_<command> folded in before the typed flags.
type Args struct {
	Chdir      string
	Command    string // "plan", "state"; empty if there is none
	Sub        string // "mv" in "state mv"
	Flags      []Flag
	Positional []string // everything from the first word that is not a flag

	// Help is true when the client would only print help or its version.
	Help bool
	// FlagsAt is the index in the typed arguments just after the command's
	// name, which is where a flag can be added.
	FlagsAt int
}

// Flag is "-name", "-name=value" or "-name value".
type Flag struct {
	Name, Value string
	HasValue    bool
}

// String gives the flag as one word.
func (f Flag) String() string {
	if f.HasValue {
		return "-" + f.Name + "=" + f.Value
	}
	return "-" + f.Name
}

// ParseArgs reads the words after the program's name. It judges only what the
// client checks before it picks a command, so an unknown flag is no error.
func ParseArgs(args, env []string) (Args, error) {
	var parsed Args
	rest := args
	for ; len(rest) > 0 && (strings.HasPrefix(rest[0], "-") || rest[0] == ""); rest = rest[1:] {
		if name, dir, _ := strings.Cut(rest[0], "="); name == "-chdir" {
			parsed.Chdir = dir
			if dir == "" {
				return Args{}, errors.New("-chdir takes an equals sign and a folder, like -chdir=network")
			}
		}
	}
	if len(rest) > 0 {
		parsed.Command, rest = rest[0], rest[1:]
	}
	if len(rest) > 0 && isSubcommand(parsed.Command, rest[0]) {
		parsed.Sub, rest = rest[0], rest[1:]
	}
	parsed.FlagsAt = len(args) - len(rest)

	suffix := strings.NewReplacer("-", "_", " ", "_").Replace(parsed.Name())
	for _, name := range []string{argsVariable, argsVariable + "_" + suffix} {
		extra, err := shellwords.Parse(Env(env).Get(name))
		if err != nil {
			return Args{}, remedy.Add(fmt.Errorf("%s cannot be split into arguments: %w", name, err), "check its quotes")
		}
		rest = slices.Concat(extra, rest)
	}
	parsed.Help = parsed.Command == "" || slices.ContainsFunc(args[:parsed.FlagsAt], asksForHelp) || slices.ContainsFunc(rest, asksForHelp)
	parsed.Flags, parsed.Positional = splitFlags(rest)
	return parsed, nil
}

func asksForHelp(word string) bool {
	return slices.Contains([]string{"-h", "-help", "--help", "-v", "-version", "--version"}, word)
}

func isSubcommand(command, word string) bool {
	return !strings.HasPrefix(word, "-") && word != "" &&
		slices.Contains([]string{"state", "workspace", "env", "providers", "metadata"}, command)
}

// splitFlags follows Go's flag package, except that the client takes -no-color anywhere.
func splitFlags(words []string) (flags []Flag, positional []string) {
	const noColor = "-no-color"
	if slices.Contains(words, noColor) {
		flags = append(flags, Flag{Name: noColor[1:]})
		words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == noColor })
	}
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' {
		word := words[0]
		words = words[1:]
		if word == "--" {
			break
		}
		var flag Flag
		flag.Name, flag.Value, flag.HasValue = strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
		if !flag.HasValue && len(words) > 0 && takesValue(flag.Name) {
			flag.Value, flag.HasValue, words = words[0], true, words[1:]
		}
		flags = append(flags, flag)
	}
	return flags, words
}

// takesValue lists the flags, of any command, that are not switches.
func takesValue(name string) bool {
	switch name {
	case "backend-config", "backup", "backup-out", "cloud-run", "config", "deprecation", "exclude", "exclude-file",
		"filter", "from-module", "fs-mirror", "generate-config-out", "id", "invoke", "json-into", "junit-xml",
		"lock-timeout", "lockfile", "module", "module-depth", "net-mirror", "out", "parallelism", "plan", "platform",
		"plugin-dir", "provider", "replace", "state", "state-out", "target", "target-file", "test-directory", "type",
		"var", "var-file":
		return true
	}
	return false
}

// Name is the command with its sub-command: "plan", "state mv".
func (a Args) Name() string { return strings.TrimSpace(a.Command + " " + a.Sub) }

// Has reports whether a flag is given at all. Names have no dash.
func (a Args) Has(name string) bool {
	return slices.ContainsFunc(a.Flags, func(f Flag) bool { return f.Name == name })
}

// Bool reports whether a switch that is off by default is on. The last mention wins.
func (a Args) Bool(name string) bool { return a.switched(name, true) }

// Off reports whether a switch that is on by default, like -input, is off.
func (a Args) Off(name string) bool { return a.switched(name, false) }

// MigratesState reports whether an init is asked to move state to another backend.
func (a Args) MigratesState() bool { return a.Bool("migrate-state") || a.Bool("force-copy") }

// SkipsBackend reports whether an init is told to leave the backend alone.
func (a Args) SkipsBackend() bool { return a.Off("backend") || a.Off("cloud") }

// SetsUpBackend reports whether the command is an init that sets the backend up.
func (a Args) SetsUpBackend() bool { return a.Command == "init" && !a.SkipsBackend() }

// ReadOnlyLock reports whether an init may not change the lock file.
func (a Args) ReadOnlyLock() bool { return a.Value("lockfile") == "readonly" }

// Conflict reports whether init or get will refuse the arguments. It may do so
// before it installs a module, and then tfcache must install none either.
func (a Args) Conflict() bool { return len(a.Positional) > 0 || a.Bool("upgrade") && a.ReadOnlyLock() }

// WithChdir starts the arguments of another command in the same folder.
func (a Args) WithChdir(words ...string) []string {
	if a.Chdir == "" {
		return words
	}
	return append([]string{"-chdir=" + a.Chdir}, words...)
}

func (a Args) switched(name string, to bool) bool {
	for _, flag := range slices.Backward(a.Flags) {
		if flag.Name == name {
			if !flag.HasValue {
				return to
			}
			value, err := strconv.ParseBool(flag.Value)
			return err == nil && value == to
		}
	}
	return false
}

// Values returns each value of a flag, in order.
func (a Args) Values(name string) (values []string) {
	for _, flag := range a.Flags {
		if flag.Name == name && flag.HasValue {
			values = append(values, flag.Value)
		}
	}
	return values
}

// Value returns a flag's last value, or "".
func (a Args) Value(name string) string {
	if values := a.Values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// Words returns the named flags, one word each, in the order given.
func (a Args) Words(names ...string) (words []string) {
	for _, flag := range a.Flags {
		if slices.Contains(names, flag.Name) {
			words = append(words, flag.String())
		}
	}
	return words
}
