package fastplan

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

func (c command) checkCLIConfig() error {
	start, _, err := c.call.Folders(client.Args{})
	if err != nil {
		return err
	}
	config, err := cliconfig.Load(cliconfig.Options{Terraform: !c.call.Client.OpenTofu, Env: c.call.Env, WorkDir: start})
	if err == nil && config.HasDevOverrides() {
		return errors.New("the CLI config has dev_overrides")
	}
	return err
}

// readConfiguration returns what the unit needs, if tfcache is sure of all of it
// and the client does the planning itself.
func (c command) readConfiguration(configs *tfconfig.Memo) (tfconfig.Needs, error) {
	needs, err := tfconfig.Requirements(c.root, tfconfig.Search{
		Dialect: c.call.Client.Dialect(), DataDir: string(c.data), Memo: configs,
		TestDirectory: c.args.Value("test-directory"), SkipTests: c.args.Command != "validate",
		// The client refuses a manifest that does not fit the configuration, before it starts a provider.
		AfterInit: true,
	})
	switch {
	case err != nil:
		return needs, err
	case len(needs.Doubts) > 0:
		return needs, errors.New(needs.Doubts[0].String())
	case needs.Root.Backend != nil && tfconfig.Hosted(needs.Root.Backend.Type):
		return needs, fmt.Errorf("it has a %s backend", needs.Root.Backend.Type)
	}
	return needs, nil
}

// The AWS library in the clients turns this setting into this variable, in the
// client's own process. A provider that the client starts inherits it.
const (
	metadataSetting  = "skip_metadata_api_check"
	metadataVariable = "AWS_EC2_METADATA_DISABLED"
)

// setByBackend returns the variables that a plan's client sets for itself, which
// cannot be read from outside it.
func (c command) setByBackend(needs tfconfig.Needs) (client.Env, error) {
	if c.args.Command != "plan" {
		return nil, nil
	}
	env := client.Env(c.call.Env)
	encryption := []byte(env.Get("TF_ENCRYPTION"))
	for _, file := range needs.Root.Files {
		if text, _ := userfile.ReadRegular(file, userfile.Configuration); bytes.Contains(text, []byte("key_provider")) {
			encryption = append(encryption, text...)
		}
	}
	if bytes.Contains(encryption, []byte("aws_kms")) && bytes.Contains(encryption, []byte(metadataSetting)) {
		return nil, fmt.Errorf("its key provider may set %s", metadataVariable)
	}
	backend := c.data.Backend()
	skip, unset := strconv.ParseBool(string(backend.Config[metadataSetting]))
	switch {
	case backend.Type != "s3" || unset != nil:
		return nil, nil
	case skip:
		return client.Env{metadataVariable + "=true"}, nil
	case env.Get(metadataVariable) != "":
		return nil, fmt.Errorf("only some clients let the backend overrule %s", metadataVariable)
	}
	return nil, nil
}
