package helper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/hcl"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// login is one way into OCI registries that the user has set up.
type login struct {
	// scope is a registry with any leading part of a repository's name, or "" for all of them.
	scope  string
	static auth.Credential
	// helper is the last part of a Docker credential helper's name, and takes the place of static.
	helper string
}

func (l login) credential(ctx context.Context, host string) (auth.Credential, error) {
	if l.helper == "" {
		return l.static, nil
	}
	return credentials.NewNativeStore(l.helper).Get(ctx, "https://"+host)
}

// findLogin returns the login that OpenTofu uses for a repository. That is the one with the
// longest scope that covers it, and of equals the first. With none, it is anonymous.
func findLogin(host, repository string) (login, error) {
	logins, err := readLogins()
	logins = slices.DeleteFunc(logins, func(l login) bool { return l.scope != "" && !strings.HasPrefix(host+"/"+repository+"/", l.scope+"/") })
	if err != nil || len(logins) == 0 {
		return login{}, err
	}
	return slices.MaxFunc(logins, func(a, b login) int { return cmp.Compare(len(a.scope), len(b.scope)) }), nil
}

// ociSettings are the parts of a CLI config file about OCI registries.
type ociSettings struct {
	Credentials map[string]*struct {
		Username     string `hcl:"username"`
		Password     string `hcl:"password"`
		AccessToken  string `hcl:"access_token"`
		RefreshToken string `hcl:"refresh_token"`
		Helper       string `hcl:"docker_credentials_helper"`
	} `hcl:"oci_credentials"`
	Defaults *struct {
		Discover    *bool     `hcl:"discover_ambient_credentials"`
		DockerFiles *[]string `hcl:"docker_style_config_files"`
		Helper      string    `hcl:"docker_credentials_helper"`
	} `hcl:"oci_default_credentials"`
}

// readLogins lists those of the CLI config, and then those of Docker's and Podman's files.
func readLogins() (logins []login, _ error) {
	config, err := cliconfig.Load(cliconfig.Options{})
	if err != nil {
		return nil, err
	}
	dockerFiles := usualDockerFiles()
	for _, path := range config.Files() {
		var settings ociSettings
		text, err := userfile.Read(path, userfile.Settings)
		if err != nil || hcl.Unmarshal(text, &settings) != nil { // the parser's message may quote a password
			return nil, fmt.Errorf("the OCI settings in %s cannot be read", path)
		}
		for scope, block := range settings.Credentials {
			static := auth.Credential{Username: block.Username, Password: block.Password, AccessToken: block.AccessToken, RefreshToken: block.RefreshToken}
			logins = append(logins, login{scope, static, block.Helper})
		}
		defaults := settings.Defaults
		if defaults == nil {
			continue
		}
		if defaults.Helper != "" {
			logins = append(logins, login{helper: defaults.Helper})
		}
		if defaults.DockerFiles != nil || defaults.Discover != nil && !*defaults.Discover {
			dockerFiles = nil
		}
		if defaults.DockerFiles != nil {
			for _, name := range *defaults.DockerFiles {
				dockerFiles = append(dockerFiles, userpath.From(filepath.Dir(path), name))
			}
		}
	}
	for _, path := range dockerFiles {
		more, err := readDockerFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		logins = append(logins, more...)
	}
	return logins, nil
}

// usualDockerFiles are in OpenTofu's order.
func usualDockerFiles() (paths []string) {
	home, _ := os.UserHomeDir() // with none, the files are not found
	inFolder := func(dir string) string { return filepath.Join(dir, "containers", "auth.json") }
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		paths = append(paths, inFolder(filepath.Join(home, ".config")))
	} else if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" && runtime.GOOS == "linux" {
		paths = append(paths, inFolder(dir))
	}
	return append(paths, inFolder(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))),
		filepath.Join(home, ".docker", "config.json"), filepath.Join(home, ".dockercfg"))
}

// readDockerFile does not use oras-go's reader, which knows no scope below a registry.
func readDockerFile(path string) (logins []login, _ error) {
	var file struct {
		Auths       map[string]struct{ Auth []byte }
		CredHelpers map[string]string
		CredsStore  string
	}
	text, err := userfile.Read(path, userfile.Settings)
	if err != nil {
		return nil, err
	}
	if err := userfile.DecodeJSON(text, &file); err != nil {
		return nil, err
	}
	for scope, entry := range file.Auths {
		if username, password, ok := strings.Cut(string(entry.Auth), ":"); ok && scope != "" {
			logins = append(logins, login{scope: scope, static: auth.Credential{Username: username, Password: password}})
		}
	}
	for host, helper := range file.CredHelpers {
		if host != "" && helper != "" {
			logins = append(logins, login{scope: host, helper: helper})
		}
	}
	if file.CredsStore != "" {
		logins = append(logins, login{helper: file.CredsStore})
	}
	return logins, nil
}
