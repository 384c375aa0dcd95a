package schema

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// incidental matches the variables that shells, terminals, runners, clients and
// CI systems set for themselves. They differ from one unit or run to the next,
// and are no provider's settings.
var incidental = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.Join([]string{
		// Shells, terminals and desktops.
		`_|PWD|OLDPWD|SHLVL|PATH|TMPDIR|COLUMNS|LINES|PS\d|PROMPT\w*|TERM\w*|COLORTERM|TMUX\w*|STY|WINDOW\w*|DISPLAY|GPG_TTY|INVOCATION_ID|JOURNAL_STREAM`,
		`(SSH|DBUS|XDG_SESSION|VSCODE|ITERM|KITTY|WEZTERM|ALACRITTY|GNOME_TERMINAL|KONSOLE|WT|STARSHIP|ATUIN|DIRENV|__MISE)_\w*`,
		// The clients and their runners. TF_VAR_ holds a unit's inputs.
		`TF_VAR_.*|TF_CLI_ARGS\w*|TF_(WORKSPACE|DATA_DIR|INPUT|IN_AUTOMATION|CLI_CONFIG_FILE|PLUGIN_CACHE_DIR)|TRACEPARENT|MAKEFLAGS|MAKELEVEL|MFLAGS`,
		`(TFCACHE|TG|TERRAGRUNT|ATLANTIS)_\w*`,
		// CI systems.
		`HOSTNAME|(CI|GITHUB|RUNNER|ACTIONS|GITLAB|BUILDKITE|CIRCLE|JENKINS|BUILD|JOB|BITBUCKET|CODEBUILD|DRONE|TEAMCITY|AGENT|SYSTEM)_\w*`,
	}, "|") + `)$`)
})

// credential matches the variables whose values are secret and often renewed. A
// schema can depend on whether one is set, since that makes a required argument
// optional, but not on what it holds.
var credential = regexp.MustCompile(`(^|_)(TOKEN|SECRET|PASSWORD|CREDENTIALS|EXPIRATION|ACCESS_KEY|API_KEY|PRIVATE_KEY)(_|$)`)

// settings returns the part of an environment on which a schema may depend.
func settings(env []string) string {
	values := map[string]string{}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case incidental().MatchString(name):
		case credential.MatchString(name) && value != "":
			values[name] = "set"
		default:
			values[name] = value
		}
	}
	var entries []string
	for name, value := range values {
		entries = append(entries, name+"="+value)
	}
	slices.Sort(entries)
	return strings.Join(entries, "\x00")
}
