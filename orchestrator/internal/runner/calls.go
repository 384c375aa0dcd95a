package runner

import (
	"slices"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// call is the user's own command. What tfcache.hcl adds comes before the typed
// flags, which therefore win.
func (j *job) call(flags ...string) client.Call {
	switch {
	case j.command.is("init"):
		flags = append(j.initFlags(), flags...)
	case j.command.applies() && j.given.file != "" && !j.repeatsVariables(): // its plan holds them
	case j.client.TakesVariables(j.command.Args):
		flags = append(j.varFileFlags(true), flags...)
	}
	return client.Call{Client: j.client, Dir: j.dir, Env: j.env, Args: slices.Insert(slices.Clone(j.args), j.command.FlagsAt, flags...)}
}

// ownCall is a command that the user did not type, so it gets no TF_CLI_ARGS.
func (j *job) ownCall(args ...string) client.Call {
	if j.command.Chdir != "" {
		args = append([]string{"-chdir=" + j.command.Chdir}, args...)
	}
	return client.Call{Client: j.client, Dir: j.dir, Env: j.env.WithoutArgs(), Args: args}
}

// varFileFlags are the flags for the var_files and vars of tfcache.hcl.
func (j *job) varFileFlags(onlyPresent bool) (flags []string) {
	for _, file := range j.target.VarFiles {
		if !onlyPresent || file.Check() == nil {
			flags = append(flags, "-var-file="+file.Value)
		}
	}
	for _, variable := range j.target.VarArgs() {
		flags = append(flags, "-var="+variable)
	}
	return flags
}

// initFlags are what tfcache.hcl adds to an init.
func (j *job) initFlags() (flags []string) {
	if !j.command.Off("backend") && !j.command.is("validate", "test") {
		for _, setting := range j.target.BackendConfig {
			flags = append(flags, "-backend-config="+setting.Value)
		}
	} else if !j.command.is("init") && len(j.target.BackendConfig) > 0 {
		flags = append(flags, "-backend=false") // these commands need none, and its files may be absent
	}
	if j.client.Quirks.InitTakesVariables {
		flags = append(flags, j.varFileFlags(true)...)
	}
	return flags
}

// variableFlags give a job's variables to a command of tfcache's own.
func (j *job) variableFlags() []string {
	_, rest := j.command.Pipes(j.dir) // a pipe can be read only once
	return append(j.varFileFlags(true), rest.Words("var", "var-file")...)
}

// repeatsVariables says whether the apply of a plan file is given the unit's variables again.
// Most are not: the client would refuse a value that a typed flag overrode in the plan.
func (j *job) repeatsVariables() bool {
	return j.client.Quirks.SavedPlanTakesVariables && (j.target.Unit.UnsavedVariables() || j.env.Get("TF_ENCRYPTION") != "")
}
