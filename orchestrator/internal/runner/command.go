package runner

import (
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
)

// command is the client's command line, with what it means for an estate.
type command struct{ client.Args }

// parseCommand reads a run's arguments as a client with that environment would.
func (o Options) parseCommand(env client.Env) (command, error) {
	if o.Each {
		return command{client.Args{Command: hook.Each}}, nil
	}
	args, err := client.ParseArgs(o.Args, env)
	return command{args}, err
}

func (c command) is(names ...string) bool { return !c.Help && slices.Contains(names, c.Command) }

func (c command) applies() bool { return c.is("apply", "destroy") }

// rewritesOutputs is true of the commands, beside an apply, that can give a state other outputs.
func (c command) rewritesOutputs() bool {
	return c.is("refresh", "import") || c.is("state") && c.Sub == "push"
}

func (c command) destroys() bool {
	return c.is("destroy") || c.is("plan", "apply") && c.Bool("destroy")
}

// planFile is the saved plan that the user gave to apply.
func (c command) planFile() string {
	if c.is("apply") && len(c.Positional) == 1 {
		return c.Positional[0]
	}
	return ""
}

// namedFiles returns the files that the command writes, and any plan file that it applies.
func (c command) namedFiles() []string {
	files := []string{c.Value("state"), c.Value("state-out"), c.Value("backup"), c.Value("out"), c.Value("generate-config-out"), c.Value("json-into"), c.planFile()}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" || file == "-" })
}

func (c command) ignoresOrder() bool { return c.Help || c.is("init", "validate", "fmt") }

// needsOneUnit is true of commands that name one state's resources or lock, or that ask the user questions.
func (c command) needsOneUnit() bool {
	switch c.Command {
	case "state":
		return !slices.Contains([]string{"", "list", "ls", "show", "pull"}, c.Sub)
	case "workspace", "env":
		return c.Sub == "delete" && c.Bool("force")
	}
	return c.is("import", "taint", "untaint", "console", "force-unlock", "login", "logout")
}

// worksOnFolder is true of commands that write a unit's own files, and so run once for all its environments.
func (c command) worksOnFolder() bool {
	return c.is("fmt") || c.is("providers") && c.downloads()
}

// usesWorkspace is true of commands that run once in each workspace.
func (c command) usesWorkspace() bool {
	return c.is("plan", "apply", "destroy", "refresh", "import", "taint", "untaint", "console", "force-unlock", "state", "output", "show", "graph", "query", hook.Each)
}

// opensState is true of commands that would create the state of a new workspace.
func (c command) opensState() bool {
	return c.usesWorkspace() || c.is("providers") && !c.downloads()
}

// downloads is true of the commands, beside init, that fetch from registries.
func (c command) downloads() bool {
	return c.is("get") || c.is("providers") && (c.Sub == "lock" || c.Sub == "mirror")
}

// printsData is true of commands whose output is a state's values, which no log keeps.
func (c command) printsData() bool {
	return c.is("show", "output") || c.is("state") && (c.Sub == "pull" || c.Sub == "show")
}

// printsExactData is true of those whose output a program reads, where nothing may be masked.
func (c command) printsExactData() bool {
	return c.printsData() && (c.Bool("json") || c.Bool("raw") || c.Sub == "pull")
}

// isRoutine is true of the commands that a pipeline runs for their effect, and whose output only people read.
func (c command) isRoutine() bool {
	return c.is("init", "validate", "test", "plan", "apply", "destroy", "refresh", hook.Each)
}

// display is how the output of many units is shown.
type display int

const (
	blocks   display = iota // marked lines, together when the unit ends
	streamed                // marked lines, as they come
	review                  // diffs and errors, when all units have ended
	whole                   // untouched, one unit after another
)

func (c command) display() display {
	switch {
	case c.Bool("json") || c.printsData() || c.is("graph"):
		return whole
	case c.is("plan"):
		return review
	case c.is("apply", "destroy", "refresh", "test"):
		return streamed
	}
	return blocks
}

// splitApply divides an apply's flags between a plan and the apply of its file.
func (c command) splitApply() (plan, apply []string) {
	for _, flag := range c.Flags {
		switch flag.Name {
		case "auto-approve":
		case "backup", "state-out", "suppress-forget-errors":
			apply = append(apply, flag.String())
		case "compact-warnings", "concise", "consolidate-errors", "consolidate-warnings", "deprecation", "input", "json",
			"lock", "lock-timeout", "no-color", "parallelism", "show-sensitive", "state":
			plan, apply = append(plan, flag.String()), append(apply, flag.String())
		default:
			plan = append(plan, flag.String())
		}
	}
	return plan, apply
}
