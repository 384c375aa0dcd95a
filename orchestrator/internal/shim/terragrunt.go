package shim

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
)

// Terragrunt's names for its client, today's and the one before 0.73. Both beat
// terraform_binary, so they are set only when the user has chosen a client.
const (
	terragruntClientVariable    = "TG_TF_PATH"
	oldTerragruntClientVariable = "TERRAGRUNT_TFPATH"
)

// IsTerragrunt reports whether a program has Terragrunt's name.
func IsTerragrunt(program string) bool { return programName(program) == "terragrunt" }

func namesTerragruntClient(env client.Env) bool {
	return env.Get(terragruntClientVariable) != "" || env.Get(oldTerragruntClientVariable) != ""
}

// terragruntEnv applies to every command, as Terragrunt may run beneath it.
func (r *redirector) terragruntEnv(env client.Env) client.Env {
	for _, name := range []string{terragruntClientVariable, oldTerragruntClientVariable} {
		if program := env.Get(name); program != "" {
			env = env.With(name, r.redirect(program))
		}
	}
	// Left alone, Terragrunt gives OpenTofu a plugin cache, which would download
	// a second copy of each provider that no lock file names.
	return env.With("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true")
}

// terragruntFlags edits Terragrunt's own arguments in place.
func (r *redirector) terragruntFlags(args []string) {
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		switch {
		case !slices.Contains([]string{"--tf-path", "-tf-path", "--terragrunt-tfpath"}, flag):
		case joined:
			args[i] = flag + "=" + r.redirect(value)
		case i+1 < len(args):
			i++
			args[i] = r.redirect(args[i])
		}
	}
}

// UnderTerragruntCache reports whether a client with this environment is being
// driven by Terragrunt's provider cache server. That runs init twice, with CLI
// configs of its own, and counts on the first one's failure.
func UnderTerragruntCache(env client.Env) bool {
	return filepath.Base(env.Get("TF_CLI_CONFIG_FILE")) == ".terraformrc" && slices.ContainsFunc(env, func(entry string) bool {
		name, token, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "TF_TOKEN_") && strings.HasPrefix(token, "x-api-key:")
	})
}
