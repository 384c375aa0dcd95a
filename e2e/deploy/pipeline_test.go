package deploy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const (
	forgeURL     = "https://forge.example.test"
	commentToken = "may-comment"
)

// forge is a repository, with a pull request that adds examples/environments, and its comments.
type forge struct {
	*machine
	repository testbed.Shell

	mu       sync.Mutex
	comments []string
}

func newForge(t *testing.T) *forge {
	f := &forge{machine: newMachine(t)}
	needs(t, "curl", "git", "jq")
	f.Shell = f.With("CURL_CA_BUNDLE=" + f.Registry.CAFile())
	f.repository = f.Repository("repository")
	f.repository.Write("README.md", "")
	// The example's states are local. This stands in for a bucket, which every job would reach.
	testbed.Must(t, os.Symlink(f.Path("shared"), f.repository.Path("state")))
	f.repository.Commit()
	f.repository.OK("git", "checkout", "-b", "request")
	testbed.Must(t, os.CopyFS(f.repository.Dir, os.DirFS(f.source("examples/environments"))))
	f.repository.Commit()
	return f
}

// takeComments serves the one route at which body finds a comment.
func (f *forge) takeComments(route, header, token string, body func(*http.Request) string) {
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(header) != token {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		f.comments = append(f.comments, body(r))
	})
	f.Registry.Handle(strings.TrimPrefix(forgeURL, "https://"), routes)
}

// commented checks that there has been one comment since the last look, and what it says.
func (f *forge) commented(texts ...string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.comments) != 1 || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.comments[0], text) }) {
		f.t.Fatalf("want one comment with %q; got %q", texts, f.comments)
	}
	f.comments = nil
}

// goesFromPlanToApply runs an example's jobs. A new estate takes two applies, as
// its apps cannot be planned before their networks are there.
func (f *forge) goesFromPlanToApply(job func(name string) (exit int), secondApply string) {
	run := func(name string, want int) {
		f.t.Helper()
		if exit := job(name); exit != want {
			f.t.Fatalf("%s exited %d, want %d", name, exit, want)
		}
	}
	run("plan", 0)
	run("comment", 0)
	f.commented("stacks/network@dev", "10.2.0.0/16", "stacks/app@prod", "waiting")

	run("apply", 3)
	f.commented("needs a review", `"network-prod"`)
	if !strings.Contains(f.Read("shared/prod/network.tfstate"), "10.2.0.0/16") || f.Exists("shared/prod/app.tfstate") {
		f.t.Fatal("the networks alone had been reviewed")
	}

	run(secondApply, 0)
	f.commented("stacks/app@dev")
	for _, environment := range []string{"dev", "prod"} {
		if state := f.Read("shared/" + environment + "/app.tfstate"); !strings.Contains(state, "network-"+environment) {
			f.t.Errorf("the app of %s has the state:\n%s", environment, state)
		}
	}
}

// script runs a job's commands, and shows what they printed if the test fails.
func (f *forge) script(runner testbed.Shell, lines ...string) (exit int) {
	result := runner.Run("sh", "-ec", strings.Join(lines, "\n"))
	f.t.Log(result)
	return result.Exit
}

func needs(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			testbed.Missing(t, err)
		}
	}
}

// carry copies an artifact's file or folder into another folder.
func carry(shell testbed.Shell, from, into string) {
	shell.OK("mkdir", "-p", into)
	shell.OK("cp", "-R", from, into)
}

func TestTheGitHubWorkflowGoesFromPlanThroughCommentToApply(t *testing.T) {
	f := newForge(t)
	f.OK(testbed.Tool(t, tools.Actionlint), f.source("deploy/ci/github-actions.yml"))
	f.takeComments("/comments", "Authorization", "Bearer "+commentToken, func(r *http.Request) string {
		var comment struct{ Body string }
		_ = json.NewDecoder(r.Body).Decode(&comment)
		return comment.Body
	})
	workflow := example[struct {
		Env  map[string]string
		Jobs map[string]struct {
			Steps []struct {
				ID, If, Uses, Run string
				With, Env         map[string]string
			}
		}
	}](f.machine, "github-actions.yml")
	expressions := strings.NewReplacer("${{ github.token }}", commentToken, "${{ github.event.pull_request.comments_url }}", forgeURL+"/comments")
	with := func(shell testbed.Shell, env map[string]string) testbed.Shell {
		for name, value := range env {
			shell = shell.With(name + "=" + expressions.Replace(value))
		}
		return shell
	}

	f.goesFromPlanToApply(func(name string) (exit int) {
		runner := with(f.Runner(), workflow.Env)
		outputs := runner.Write("../outputs", "")
		runner = runner.With("GITHUB_ACTIONS=true", "GITHUB_BASE_REF=main", "GITHUB_OUTPUT="+outputs, "GITHUB_STEP_SUMMARY="+runner.Write("../summary", ""))
		for _, step := range workflow.Jobs[name].Steps {
			action, _, _ := strings.Cut(step.Uses, "@")
			artifact, path := f.Path("artifacts/"+step.With["name"]), runner.Path(step.With["path"])
			switch {
			case exit != 0 && step.If == "":
			case action == "actions/checkout":
				runner.OK("git", "clone", "--depth", cmp.Or(strings.Replace(step.With["fetch-depth"], "0", "100", 1), "1"), "--no-single-branch", "file://"+f.repository.Dir, ".")
			case action == "actions/upload-artifact":
				testbed.Must(t, os.RemoveAll(artifact))
				if filepath.Ext(path) == "" {
					path += "/." // an artifact holds a folder's files, and not the folder
				}
				carry(runner, path, artifact)
			case action == "actions/download-artifact":
				carry(runner, artifact+"/.", path)
			case action != "":
				t.Fatalf("this test does not know %s", action)
			default:
				exit = cmp.Or(exit, f.script(with(runner, step.Env), step.Run))
			}
			if step.ID == "plan" && !strings.Contains(runner.Read(outputs), "has_changes=true\n") {
				t.Fatalf("the apply job would be skipped, as the outputs are:\n%s", runner.Read(outputs))
			}
		}
		return exit
	}, "apply")
}

type gitLabJob struct {
	Needs, Script []string
	AfterScript   []string `yaml:"after_script"`
	Artifacts     struct{ Paths []string }
}

type gitLabPipeline struct {
	Default struct {
		Tokens map[string]struct{ Aud string } `yaml:"id_tokens"`
	}
	Variables                      map[string]string
	Validate, Plan, Comment, Apply gitLabJob
	ApplyNewPlans                  gitLabJob `yaml:"apply-new-plans"`
}

// environment is that of a job in a subgroup's project.
func (p gitLabPipeline) environment(signer *issuer.Issuer) (env []string) {
	for name, token := range p.Default.Tokens {
		env = append(env, name+"="+signer.Token(issuer.Claims{"aud": token.Aud, "namespace_path": "acme/platform", "project_path": "acme/platform/estate"}))
	}
	for name, value := range p.Variables {
		env = append(env, name+"="+value)
	}
	return env
}

func TestTheGitLabPipelineGoesFromPlanThroughCommentToApply(t *testing.T) {
	f := newForge(t)
	_, signer := f.organisation(f.documentedClaim("gitlab-ci.yml"))
	f.takeComments("/api/v4/projects/1/merge_requests/2/notes", "Private-Token", commentToken, func(r *http.Request) string { return r.FormValue("body") })
	pipeline := example[gitLabPipeline](f.machine, "gitlab-ci.yml")
	jobs := map[string]gitLabJob{"plan": pipeline.Plan, "comment": pipeline.Comment, "apply": pipeline.Apply, "apply-new-plans": pipeline.ApplyNewPlans}
	base := strings.TrimSpace(f.repository.OK("git", "rev-parse", "main").Stdout)

	f.goesFromPlanToApply(func(name string) (exit int) {
		runner := f.Runner().With(pipeline.environment(signer)...).With("COMMENT_TOKEN="+commentToken, "CI_API_V4_URL="+forgeURL+"/api/v4",
			"CI_MERGE_REQUEST_PROJECT_ID=1", "CI_MERGE_REQUEST_IID=2", "CI_MERGE_REQUEST_DIFF_BASE_SHA="+base)
		runner.OK("git", "clone", f.repository.Dir, ".")
		for _, needed := range jobs[name].Needs {
			if artifacts := f.Path("artifacts/" + needed); f.Exists(artifacts) {
				carry(runner, artifacts+"/.", ".")
			}
		}
		exit = f.script(runner, jobs[name].Script...)
		f.script(runner, jobs[name].AfterScript...)
		for _, path := range jobs[name].Artifacts.Paths {
			carry(runner, path, f.Path("artifacts/"+name))
		}
		return exit
	}, "apply-new-plans")
}
