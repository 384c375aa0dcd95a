package runner

import (
	"slices"

	"github.com/tfcache/tfcache/orchestrator/internal/client"
)

func (j *job) varFileFlags(onlyPresent bool) (flags []string) {
	for _, file := range j.target.VarFiles {
		if !onlyPresent || file.Check() == nil {
			flags = append(flags, "-var-file="+file.Value)
		}
	}
	return flags
}

// initFlags are what tfcache.hcl adds to an init.
func (r *run) initFlags(j *job) (flags []string) {
	if !j.command.Off("backend") && !j.command.is("validate", "test") {
		for _, setting := range j.target.Unit.BackendConfig {
			flags = append(flags, "-backend-config="+setting.Value)
		}
	} else if !j.command.is("init") && len(j.target.Unit.BackendConfig) > 0 {
		flags = append(flags, "-backend=false") // these commands need none, and its files may be absent
	}
	if r.Client.InitTakesVariables() {
		flags = append(flags, j.varFileFlags(true)...)
	}
	return flags
}

// call is the user's own command. What tfcache.hcl adds comes before the typed
// flags, which therefore win.
func (r *run) call(j *job, flags ...string) client.Call {
	switch {
	case j.command.is("init"):
		flags = append(r.initFlags(j), flags...)
	case j.command.takesVarFiles(r.Client) && (j.given.file == "" || !j.command.applies()):
		flags = append(j.varFileFlags(true), flags...)
	}
	return client.Call{Dir: j.dir, Env: j.env, Args: slices.Insert(slices.Clone(r.Args), j.command.FlagsAt, flags...)}
}

// ownCall is a command that the user did not type, and so TF_CLI_ARGS is not for.
func (j *job) ownCall(args ...string) client.Call {
	if j.command.Chdir != "" {
		args = append([]string{"-chdir=" + j.command.Chdir}, args...)
	}
	return client.Call{Dir: j.dir, Env: j.env.WithoutArgs(), Args: args}
}
