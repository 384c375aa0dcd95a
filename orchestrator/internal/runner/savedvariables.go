package runner

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
)

// variableValues holds the values of a unit's variables as JSON, by name.
type variableValues map[string]json.RawMessage

// variables returns the values that a plan was made with.
func (p shownPlan) variables() (variableValues, error) {
	values := variableValues{}
	if p.JSON == nil {
		return values, nil
	}
	var plan struct {
		Variables map[string]struct{ Value json.RawMessage }
	}
	err := json.Unmarshal(p.JSON, &plan)
	for name, variable := range plan.Variables {
		// A plan may show an ephemeral variable, which it does not keep, as null.
		if variable.Value != nil && string(variable.Value) != "null" {
			values[name] = variable.Value
		}
	}
	return values, err
}

// savedVariables returns the values that a job's saved plan was made with, for another
// plan: the job that applies may lack the flags and the environment that gave them.
// If the unit's files have been edited since, those decide all that -var did not.
func (j *job) savedVariables(saved shownPlan) (variableValues, error) {
	values, err := saved.variables()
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
	values, err := saved.variables()
	for _, name := range j.given.Origin.SecretVariables {
		var value any
		if json.Unmarshal(values[name], &value) == nil { // a plan does not keep an ephemeral one
			j.out.secrets.Add(redact.Leaves(value)...)
		}
	}
	return err
}
