package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const secretURL = "https://user:hunter2@config.example.test/c.hcl?token=hunter2"

func wantNoSecret(t *testing.T, text, want string) {
	t.Helper()
	if strings.Contains(text, "hunter2") || !strings.Contains(text, want) {
		t.Errorf("want %q and no secret in:\n%s", want, text)
	}
}

func TestAFailedRunPrintsAndReportsNoSecret(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Registry.Handle("config.example.test", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	bed.Write("a/main.tf", testbed.LocalBackend)
	bed.Write("b/main.tf", testbed.LocalBackend)
	got := bed.With("TF_CLI_ARGS_init=-var=c=hunter2").Run("tfcache", "run", "--config", secretURL, "--log-level", "debug",
		"--report-file", "report.json", "--trace-file", "trace.json", "--", "init", "-backend-config=a=hunter2", "-var", "b=hunter2")
	wantNoSecret(t, got.Output()+bed.Read("report.json")+bed.Read("trace.json"), "tfcache run --config <address> --log-level debug")
	wantNoSecret(t, got.Stderr, "-- init -backend-config=a=<value> -var b=<value>")
}

func TestAnErrorQuotesNoSecret(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("grunt/terragrunt.hcl", "")
	bed.Write("spaced/main.tf", testbed.LocalBackend)
	bed.Write("spaced/tfcache.hcl", `unit "." { backend_config = ["password = hunter2"] }`)
	bed.Write("module/main.tf", testbed.LocalBackend+`module "m" { source = "`+strings.Replace(secretURL, "c.hcl", "m.zip", 1)+`" }`)
	bed.Write("unquoted.tfrc", "credentials \"example.test\" {\n  token = hunter2\n}\n")
	bed.Write("mirror.tfrc", `provider_installation {
  network_mirror { url = "https://hunter2:hunter2@`+standin.MirrorHost+`/v1/mirror/" }
}`)
	for _, c := range []struct{ env, args, want string }{
		{"", "version --config " + secretURL, "https://config.example.test/c.hcl"},
		{"", "version --config https://user:hunter2/hunter2@config.example.test/c.hcl", "percent-encode"},
		{"", "version --config user:hunter2@config.example.test/c.hcl?token=hunter2", "no such file"},
		{"", "version --config git::https://user:hunter2@config.example.test/r.git//c.hcl?sshkey=hunter200", "r.git//c.hcl"},
		{"TFCACHE_CONFIG=" + secretURL, "version", "404"},
		{"TFCACHE_OFFLINE=" + secretURL, "version", "neither true nor false"},
		{"", "ls --storage s3://key:hunter2/hunter2@bucket", "may not hold credentials"},
		{"", "ls --storage s3://bucket?secret_key=hunter2", "not a storage address"},
		{"", "ls --storage s3://bucket --s3-endpoint " + secretURL, "endpoint is not valid"},
		{"", "serve --allow-host " + secretURL, "not a host name"},
		{"", "warm " + secretURL, "not an address"},
		{"", secretURL, "unknown command"},
		{"", "run -var=password=hunter2 plan", "unknown flag: -var;"},
		{"", "run --dir grunt -- plan -var password=hunter2", "terragrunt run --all -- plan -var password=<value>"},
		{"", "run --dir spaced -- init", "password"},
		{"", "lock --dir module --json --log-level debug --log-format json", "m.zip"},
		{"", "warm module", "m.zip"},
		{"TF_CLI_CONFIG_FILE=unquoted.tfrc", "warm acme/widget", "unquoted.tfrc: line 2"},
		{"TF_CLI_CONFIG_FILE=mirror.tfrc", "doctor", standin.MirrorHost},
		{"TF_CLI_CONFIG_FILE=mirror.tfrc", "warm acme/absent --log-level debug", standin.MirrorHost},
	} {
		shell := bed.Shell
		if c.env != "" {
			shell = shell.With(c.env)
		}
		wantNoSecret(t, shell.Run("tfcache", strings.Fields(c.args)...).Output(), c.want)
	}
}
