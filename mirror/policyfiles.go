package mirror

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/mirror/internal/access"
)

// policyFiles reads the files that a [Policy] names, at each reload. One that is
// a pipe, as with --token-file <(vault read ...), is read once and kept.
type policyFiles struct {
	tokens        userfile.Pipes[*access.Tokens]
	secrets       userfile.Pipes[[]byte]
	originConfigs userfile.Pipes[*cliconfig.Config]
}

func (f *policyFiles) readTokens(path string) (*access.Tokens, error) {
	return f.tokens.Read(path, func() (*access.Tokens, error) { return access.ReadTokens(path) })
}

func (f *policyFiles) readSecret(path string) ([]byte, error) {
	return f.secrets.Read(path, func() ([]byte, error) { return userfile.ReadText(path, userfile.Settings) })
}

// readOriginConfig gives only the environment's tokens for an empty path.
func (f *policyFiles) readOriginConfig(path string) (*cliconfig.Config, error) {
	return f.originConfigs.Read(path, func() (*cliconfig.Config, error) {
		if _, err := os.Stat(path); err != nil && path != "" {
			return nil, remedy.Add(fmt.Errorf("cannot read %s: %w", path, errors.Unwrap(err)), "check --origin-config")
		}
		return cliconfig.Load(cliconfig.Options{Env: append(os.Environ(), "TF_CLI_CONFIG_FILE="+cmp.Or(path, os.DevNull))})
	})
}
