package deploy

import (
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/issuer"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// example reads one of deploy/ci's files.
func example[T any](m *machine, name string) (document T) {
	m.t.Helper()
	testbed.Must(m.t, yaml.Unmarshal([]byte(m.Read(m.source("deploy/ci/"+name))), &document))
	return document
}

// organisation puts a server that takes ID tokens at the examples' address.
func (m *machine) organisation(claim string) (*testbed.Server, *issuer.Issuer) {
	signer := issuer.New(m.t)
	m.Registry.Handle(issuer.Host, signer)
	server := m.Serve("--no-tls", "--oidc-issuer", issuer.URL, "--oidc-audience", "tfcache", "--oidc-claim", claim)
	target, err := url.Parse(server.URL)
	testbed.Must(m.t, err)
	m.Registry.Handle("tfcache.example.com", httputil.NewSingleHostReverseProxy(target))
	return server, signer
}

// documentedClaim is the --oidc-claim that an example tells its reader to give the server.
func (m *machine) documentedClaim(name string) string {
	return m.find(m.Read(m.source("deploy/ci/"+name)), `--oidc-claim '?([^'\s]+)`)
}

// runnable makes acme/gadget a provider that "validate" can start.
func (m *machine) runnable() {
	testbed.Must(m.t, m.Registry.Publish(standin.Provider{Address: "acme/gadget", Version: "1.10.0", Program: testbed.Widget(m.t)}))
}

func TestTheGitHubWorkflowThatHasOnlyTheClient(t *testing.T) {
	const name = "github-actions-client-only.yml"
	m := newMachine(t)
	m.OK(testbed.Tool(t, tools.Actionlint), m.source("deploy/ci/"+name))
	needs(t, "curl", "jq")
	m.runnable()
	server, signer := m.organisation(m.documentedClaim(name))
	m.Registry.Handle("actions.example.test", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer the-runners" {
			_ = json.NewEncoder(w).Encode(map[string]string{"value": signer.Token(issuer.Claims{"aud": r.FormValue("audience"), "repository_owner": "acme"})})
		}
	}))
	job := example[struct {
		Jobs map[string]struct {
			Env   map[string]string
			Steps []struct{ Run string }
		}
	}](m, name).Jobs["validate"]

	shell := m.In("unit").With("RUNNER_TEMP="+m.Path("tmp"), "GITHUB_ENV="+m.Write("github-env", ""), "CURL_CA_BUNDLE="+m.Registry.CAFile(),
		"ACTIONS_ID_TOKEN_REQUEST_URL=https://actions.example.test/token?api-version=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=the-runners")
	for name, value := range job.Env {
		shell = shell.With(name + "=" + value)
	}
	for _, step := range job.Steps {
		shell.With(strings.Fields(m.Read("github-env"))...).OK("bash", "-ec", step.Run)
	}
	m.served(server.Process)
}

func TestTheServerAdmitsAGitLabSubgroupsJob(t *testing.T) {
	m := newMachine(t)
	m.runnable()
	server, signer := m.organisation(m.documentedClaim("gitlab-ci.yml"))
	pipeline := example[gitLabPipeline](m, "gitlab-ci.yml")
	m.With(pipeline.environment(signer)...).OK("sh", "-ec", strings.Join(pipeline.Validate.Script, "\n"))
	m.served(server.Process)
}

func TestTheTektonTask(t *testing.T) {
	m, bucket := newMachine(t), minio.Start(t).Bucket(t)
	m.runnable()
	task := example[struct {
		Spec struct {
			Sidecars []struct{ Command, Args []string }
			Steps    []struct {
				Script string
				Env    []struct{ Name, Value string }
			}
		}
	}](m, "tekton-task.yaml").Spec
	m.swaps = []string{"$(params.storage)", bucket.URL}
	steps := m.In("unit")
	m.Shell = m.With(append(bucket.Env(), "TFCACHE_S3_ENDPOINT="+bucket.Endpoint)...)

	sidecar := m.start(append(task.Sidecars[0].Command, task.Sidecars[0].Args...)...)
	for _, step := range task.Steps {
		shell := steps
		for _, variable := range step.Env {
			shell = shell.With(variable.Name + "=" + m.local(variable.Value))
		}
		shell.OK("sh", "-c", m.local(step.Script))
	}
	m.succeeds(sidecar)
	m.holdsGadget(bucket)
}

func TestTheAtlantisWorkflow(t *testing.T) {
	m := newMachine(t)
	workflow := example[struct {
		Workflows map[string]struct {
			Plan struct{ Steps []yaml.Node }
		}
	}](m, "atlantis-repos.yaml").Workflows["tfcache"]
	var first struct{ Run string }
	testbed.Must(t, workflow.Plan.Steps[0].Decode(&first))

	// Atlantis keeps each version under a name of its own, on the PATH of custom steps.
	testbed.Must(t, os.Symlink(testbed.Tool(t, tools.Terraform), m.Path("tmp/terraform9.9.9")))
	m.In("unit").With("ATLANTIS_TERRAFORM_VERSION=9.9.9").OK("sh", "-c", "PATH=$PATH:"+m.Path("tmp")+"; "+first.Run)
	if listed := m.OK("tfcache", "ls").Stdout; !strings.Contains(listed, "acme/gadget") {
		t.Errorf("the cache holds:\n%s", listed)
	}
}
