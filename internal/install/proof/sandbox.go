package proof

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/registry"
)

// privateHost stands for a registry that is neither client's own.
const privateHost = "registry.example.test"

// sandbox is the small world in which a client is proved: a folder, a registry,
// and an environment that has none of the user's settings.
type sandbox struct {
	subject
	dir      string
	registry *tinyRegistry
	env      client.Env
	// startDir is set if the client must start in the user's folder, and be sent
	// to the sandbox with -chdir.
	startDir string
}

// furnish writes the files that every check shares, and makes the environment.
func (s *sandbox) furnish() error {
	tool := "terraform"
	if s.client.OpenTofu {
		tool = "opentofu"
	}
	version := s.client.Version.String()
	s.env = append(s.inheritedEnv(),
		"TF_CLI_CONFIG_FILE="+filepath.Join(s.dir, "direct.tfrc"), "TF_INPUT=0", "CHECKPOINT_DISABLE=1",
		"NETRC="+filepath.Join(s.dir, "netrc"), "TMPDIR="+s.dir, "GOGC=400",
		"SSL_CERT_FILE="+filepath.Join(s.dir, "roots", "mirror.pem"), "SSL_CERT_DIR="+filepath.Join(s.dir, "roots"),
		// Should a client try to leave loopback, it gets no further than the registry, which is no proxy.
		"HTTPS_PROXY="+s.registry.web.URL, "HTTP_PROXY="+s.registry.web.URL, "NO_PROXY=127.0.0.1")
	return writeFiles(s.dir, files{
		"direct.tfrc":      s.cliConfig("direct {}"),
		"netrc":            "default login tfcache password none\n",
		"roots/mirror.pem": s.registry.mirrorCertificate(),
		untidyFile:         "locals {\nuntidy=true\n}\n",
		// A version manager finds these above each check's folder.
		"." + tool + "-version": version + "\n",
		".tool-versions":        tool + " " + version + "\n",
	})
}

// inheritedEnv is what the client keeps of the user's environment. A wrapper may
// need any of it to find its client, so it loses only what that client would read.
func (s *sandbox) inheritedEnv() client.Env {
	if !s.client.Wrapper {
		return client.Env{"HOME=" + s.dir, "PATH=" + os.Getenv("PATH"), "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"), "TMP=" + s.dir}
	}
	read := []string{"TF_", "TOFU_", "OPENTOFU_", "TERRAFORM_CONFIG=", "OTEL_", "HTTP_PROXY=", "HTTPS_PROXY=", "ALL_PROXY=", "NO_PROXY="}
	return slices.DeleteFunc(slices.Clone(s.client.Env), func(entry string) bool {
		return slices.ContainsFunc(read, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(entry), prefix) })
	})
}

// cliConfig leads every host to the tiny registry. Naming the way to install
// providers also turns off the mirror folders in the user's home.
func (s *sandbox) cliConfig(method string) string {
	config := "provider_installation {\n  " + method + "\n}\n"
	for _, host := range []string{registry.OpenTofuHost.String(), registry.TerraformHost.String(), privateHost} {
		config += fmt.Sprintf("host %q {\n  services = { %q = %q }\n}\n", host, registry.ProvidersService, s.registry.web.URL+"/providers/")
	}
	return config
}

// call runs a command on the configuration in dir.
func (s *sandbox) call(dir string, env client.Env, args ...string) client.Call {
	if s.startDir == "" {
		return client.Call{Dir: dir, Env: env, Args: args}
	}
	return client.Call{Dir: s.startDir, Env: env, Args: append([]string{"-chdir=" + dir}, args...)}
}

// reachSubject finds the way to have a wrapper start the same client in the
// sandbox as it does for the user. Most follow the sandbox's version files; the
// others must be started in the user's folder.
func (s *sandbox) reachSubject(ctx context.Context) error {
	if !s.client.Wrapper {
		return nil
	}
	userDir, err := filepath.Abs(s.client.Dir)
	if err != nil {
		return err
	}
	for _, s.startDir = range []string{"", userDir} {
		path, sameRelease, err := askWrapper(ctx, s.client, s.call(s.dir, s.env))
		if err != nil {
			return err
		}
		if sameRelease && (s.behind == "" || path == s.behind) {
			return s.confirmFolder(ctx)
		}
	}
	return misbehaved("%s does not start %s in another folder, or without the TF_ variables", s.client.Path, s.client)
}

// untidyFile is in the sandbox for "fmt -check" to find.
const untidyFile = "tfcache-untidy.tf"

// confirmFolder makes sure, with a command that only reads, that a wrapper does
// not lead to a folder of its own. The checks would change a real unit there.
func (s *sandbox) confirmFolder(ctx context.Context) error {
	ran, err := run(ctx, s.client, s.call(s.dir, s.env, "fmt", "-check"))
	if err == nil && !strings.Contains(ran.stdout, untidyFile) {
		return misbehaved("%s does not run the client in the folder that it is given. %.400s", s.client.Path, ran.stderr)
	}
	return err
}

// files are texts by their paths, with slashes.
type files map[string]string

func writeFiles(dir string, all files) (err error) {
	for name, text := range all {
		path, mode := filepath.Join(dir, filepath.FromSlash(name)), os.FileMode(0o644)
		if strings.HasPrefix(filepath.Base(path), "terraform-provider-") {
			mode = 0o755
		}
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), mode))
	}
	return err
}
