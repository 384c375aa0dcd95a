package runner

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// variableValues holds the values of a unit's variables as JSON, by name.
type variableValues map[string]json.RawMessage

// variablesIn returns the values that one of a job's plans holds. The JSON also lists
// the ephemeral variables, with their defaults in place of what they were given.
func (j *job) variablesIn(shown shownPlan) (variableValues, error) {
	values := variableValues{}
	if shown.JSON == nil {
		return values, nil
	}
	var plan struct {
		Variables map[string]struct{ Value json.RawMessage }
	}
	err := json.Unmarshal(shown.JSON, &plan)
	declared := j.target.Unit.Module().Declarations().Variables
	for name, variable := range plan.Variables {
		if variable.Value != nil && !declared[name].Ephemeral() {
			values[name] = variable.Value
		}
	}
	return values, err
}

// savedVariables returns the values that a job's saved plan was made with, for another
// plan: the job that applies may lack the flags and the environment that gave them.
// If the unit's files have been edited since, those decide all that -var did not.
func (j *job) savedVariables(saved shownPlan) (variableValues, error) {
	values, err := j.variablesIn(saved)
	if j.given.edited {
		maps.DeleteFunc(values, func(name string, _ json.RawMessage) bool { return !slices.Contains(j.given.Origin.Variables, name) })
	}
	return values, err
}

// missingVariables names those that a job's saved plan got from -var, and that nothing gives now.
func (j *job) missingVariables(saved variableValues) []string {
	if j.given.Origin == nil {
		return nil
	}
	typed := j.command.variableNames()
	return slices.DeleteFunc(slices.Clone(j.given.Origin.Variables), func(name string) bool {
		return saved[name] != nil || slices.Contains(typed, name) || j.env.Get("TF_VAR_"+name) != ""
	})
}

// writeBeside puts the values in the private folder of a plan file, and returns the flag that gives them.
func (v variableValues) writeBeside(planFile string) (flag string, _ error) {
	file := filepath.Join(filepath.Dir(planFile), "saved.tfvars.json")
	text, err := json.Marshal(v)
	if err != nil {
		return "", err
	}
	return "-var-file=" + file, os.WriteFile(file, text, 0o600)
}

// hideSavedSecrets keeps out of a job's output the variables that a hook supplied when
// its plan was saved. This job's hooks may not run for that, or may supply other values.
func (j *job) hideSavedSecrets(show func() (shownPlan, error)) error {
	if j.given.Origin == nil || len(j.given.Origin.SecretVariables) == 0 || j.given.SHA256 == "" {
		return nil
	}
	saved, err := show()
	if err != nil {
		return err
	}
	values, err := j.variablesIn(saved)
	for _, name := range j.given.Origin.SecretVariables {
		j.out.secrets.Add(redact.LeavesOfJSON(values[name])...)
	}
	return err
}

// mayRefuseVariables reports whether the client could refuse a job's plan for its variables. As it
// applies a file, OpenTofu reads terraform.tfvars and TF_VAR_ again, and stops if a value is not the
// plan's. That is so whenever the plan had a var file or a -var that overrode one of them.
func (j *job) mayRefuseVariables() bool {
	if !j.client.OpenTofu || !j.client.Quirks.SavedPlanTakesVariables {
		return false
	}
	for name := range j.target.Unit.Module().Declarations().Variables {
		if j.env.Get("TF_VAR_"+name) != "" {
			return true
		}
	}
	return j.repeatsVariables() || len(tfconfig.AutomaticVarFiles(j.target.Unit.Dir)) > 0
}

// withPlansVariables gives apply the flags, if it needs any, that set each variable as the plan from show has it.
func (l launcher) withPlansVariables(j *job, show func() (shownPlan, error), apply func(flags ...string) error) error {
	if !j.mayRefuseVariables() {
		return apply()
	}
	shown, err := show()
	if err != nil {
		return err
	}
	values, err := j.variablesIn(shown)
	if err != nil {
		return err
	}
	return l.withPlanFile(func(file string) error {
		flag, err := values.writeBeside(file)
		if err != nil {
			return err
		}
		return apply(flag)
	})
}
