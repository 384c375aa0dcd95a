package deploy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

type actionStep struct {
	Name, ID, If, Uses, Shell, Run string            `yaml:",omitempty"`
	With, Env                      map[string]string `yaml:",omitempty"`
}

type action struct {
	Inputs map[string]struct{ Default string }
	Runs   struct{ Steps []actionStep }
}

func readAction(m *machine) (a action) {
	testbed.Must(m.t, yaml.Unmarshal([]byte(m.Read(m.source("action.yml"))), &a))
	return a
}

// actionlint reads an action's steps only as those of a workflow, and its metadata only if a workflow uses it.
func TestTheActionPassesActionlint(t *testing.T) {
	m := newMachine(t)
	a, inputs := readAction(m), ""
	for name := range a.Inputs {
		inputs += name + ": {type: string}, "
	}
	steps, err := yaml.Marshal(append(a.Runs.Steps, actionStep{Uses: "./", With: map[string]string{"cache": "false"}}))
	testbed.Must(t, err)
	repository := m.Repository("repository")
	repository.Write("action.yml", m.Read(m.source("action.yml")))
	repository.Write(".github/workflows/steps.yml", "on: {workflow_call: {inputs: {"+inputs+"}}}\njobs:\n job:\n  runs-on: ubuntu-latest\n  steps:\n  "+
		strings.ReplaceAll(string(steps), "\n", "\n  "))
	repository.OK(testbed.Tool(t, tools.Actionlint))
}

// actionJob stands in for GitHub's runner, and for its cache action.
type actionJob struct {
	testbed.Shell
	t      *testing.T
	values map[string]string // of expressions
	store  string            // the folder that keeps the saved cache between jobs
	cached string            // the paths that the job saves at its end
}

func newActionJob(m *machine, inputs map[string]string) *actionJob {
	temp := m.Path("runner-temp")
	testbed.Must(m.t, os.RemoveAll(temp))
	path := filepath.Dir(testbed.Tool(m.t, tools.OpenTofu)) + ":" + os.Getenv("PATH")
	j := &actionJob{t: m.t, store: m.Path("actions-cache.tar"), values: map[string]string{"runner.temp": temp}}
	j.Shell = m.Runner().With("TFCACHE_CACHE_DIR=", "PATH="+path, "RUNNER_TEMP="+temp, "RUNNER_OS=Linux", "CURL_CA_BUNDLE="+m.Registry.CAFile(), "GITHUB_ACTION_PATH="+m.Path("unit"))
	for name, input := range readAction(m).Inputs {
		j.values["inputs."+name] = input.Default
	}
	for name, value := range inputs {
		j.values["inputs."+name] = value
	}
	j.values["PATH"] = path
	j.Write("main.tf", testbed.Requires("acme/gadget"))
	return j
}

func (j *actionJob) expand(text string) string {
	return regexp.MustCompile(`\$\{\{ \S+ \}\}`).ReplaceAllStringFunc(text, func(found string) string { return j.values[strings.Fields(found)[1]] })
}

func (j *actionJob) holds(condition string) bool {
	return condition == "" || !slices.ContainsFunc(strings.Split(condition, " && "), func(comparison string) bool {
		words := strings.Fields(comparison)
		return (j.values[words[0]] == strings.Trim(words[2], "'")) != (words[1] == "==")
	})
}

// run returns the result of the first step that fails, or else of the last.
func (j *actionJob) run(steps []actionStep) (result testbed.Result) {
	for _, step := range steps {
		switch {
		case !j.holds(step.If):
		case step.Uses == "actions/cache@v4":
			if j.cached = j.expand(step.With["path"]); j.Exists(j.store) {
				j.OK("tar", "-xPf", j.store)
				j.values["steps."+step.ID+".outputs.cache-hit"] = "false" // as for an older key
			}
		case step.Run != "":
			if result = j.script(step); result.Exit != 0 {
				return result
			}
		}
	}
	return result
}

func (j *actionJob) script(step actionStep) testbed.Result {
	shell := j.With("GITHUB_ENV="+j.Write("../env", ""), "GITHUB_PATH="+j.Write("../path", ""), "GITHUB_OUTPUT="+j.Write("../output", ""))
	for name, value := range step.Env {
		shell = shell.With(name + "=" + j.expand(value))
	}
	result := shell.Run("bash", "-eo", "pipefail", "-c", step.Run)
	for file, prefix := range map[string]string{"../env": "env.", "../output": "steps." + step.ID + ".outputs."} {
		for _, entry := range strings.Fields(j.Read(file)) {
			name, value, _ := strings.Cut(entry, "=")
			j.values[prefix+name] = value
		}
	}
	for _, dir := range strings.Fields(j.Read("../path")) {
		j.values["PATH"] = dir + ":" + j.values["PATH"]
	}
	j.Shell = j.With(append(strings.Fields(j.Read("../env")), "PATH="+j.values["PATH"])...)
	return result
}

// save returns the names of what it has saved. As in the cache action, a pattern with "!" takes
// away an earlier pattern's match, and nothing inside one.
func (j *actionJob) save() string {
	var paths []string
	for _, pattern := range strings.Fields(j.cached) {
		found, err := filepath.Glob(strings.TrimPrefix(pattern, "!"))
		testbed.Must(j.t, err)
		if paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(found, path) }); pattern[0] != '!' {
			paths = append(paths, found...)
		}
	}
	return j.OK("tar", append([]string{"-cvPf", j.store}, paths...)...).Stdout
}

func TestTheActionGivesALaterJobTheCache(t *testing.T) {
	m := newMachine(t)
	needs(t, "curl", "openssl")
	// tar fails if a file's time changes under it, and other packages' tests touch the program.
	m.OK("cp", testbed.Tfcache(t), m.Write("release/tfcache", ""))
	m.OK("tar", "-I", "gzip -1", "--mode=755", "-cf", "release.tar.gz", "-C", "release", "tfcache")
	m.Registry.Handle("tfcache.example.com", http.FileServer(http.Dir(m.Dir)))
	steps := readAction(m).Runs.Steps
	inputs := map[string]string{"archive": "https://tfcache.example.com/release.tar.gz", "sha256": strings.Repeat("0", 64)}
	if result := newActionJob(m, inputs).run(steps); result.Exit != 1 || !strings.Contains(result.Stdout, "::error::The archive's SHA-256") {
		t.Errorf("with the wrong checksum: %s", result)
	}

	inputs["sha256"] = fmt.Sprintf("%x", sha256.Sum256([]byte(m.Read("release.tar.gz"))))
	for range 2 {
		job := newActionJob(m, inputs)
		job.Shell = job.With("TFCACHE_S3_ENCRYPTION=AES256") // the action's own steps use no bucket
		if result := job.run(steps); result.Exit != 0 {
			t.Fatal(result)
		}
		job.With("TFCACHE_S3_ENCRYPTION=").OK("sh", "-c", "tofu init && test -L .terraform/providers/*/acme/gadget/*/*")
		if saved := job.save(); !strings.Contains(saved, ".zip") || strings.Contains(saved, "trees") {
			t.Errorf("want archives and no trees:\n%s", saved)
		}
	}
	if got := m.Registry.Downloads("acme/gadget", "1.10.0"); got != 1 {
		t.Errorf("two jobs made %v downloads", got)
	}
}
