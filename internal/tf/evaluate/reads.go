package evaluate

import (
	"cmp"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Read is one instance of a data source that reads a state.
type Read struct {
	tfconfig.Block
	// Sensitive is set once a setting has been found to depend on a sensitive variable.
	Sensitive bool

	scope Scope
}

// Reads returns those of the scope's own module.
func (s Scope) Reads() (reads []*Read) {
	if !s.module.ReadsState() {
		return nil
	}
	for _, block := range s.module.Declarations().Reads {
		loops := block.Loops()
		// People write a read with "count = 0" only to state an order.
		if count, literal := block.Arguments["count"].(*hclsyntax.LiteralValueExpr); literal {
			if text, _ := tfconfig.Text(count.Val); text == "0" {
				loops = nil
			}
		}
		for _, turn := range s.Repeat(loops) {
			reads = append(reads, &Read{Block: block, scope: turn})
		}
	}
	return reads
}

// Address is like "module.a.data.terraform_remote_state.net", without instance keys.
func (r *Read) Address() string { return r.scope.Address() + "data." + r.Type + "." + r.Name }

func (r *Read) text(argument, shownAs string) (string, error) {
	result := r.scope.Argument(r.Arguments, argument)
	// A state's address never shows a connection string.
	r.Sensitive = r.Sensitive || result.Sensitive && shownAs != "conn_str"
	return result.Text(shownAs)
}

// Backend returns the backend that is read.
func (r *Read) Backend() (stateaddr.Backend, error) {
	config := stateaddr.Backend{Dir: r.scope.root.Module.Dir, Env: r.scope.root.Env}
	if r.Type == tfconfig.TFEOutputs {
		config.Type, config.Setting = "remote", r.tfeSetting
		return config, nil
	}
	config.Setting = func(name string) (string, error) { return r.text("config."+name, name) }
	var err error
	config.Type, err = r.text("backend", "backend")
	return config, err
}

// Workspace returns the workspace that is read, as the client names it.
func (r *Read) Workspace() (string, error) {
	if r.Type == tfconfig.TFEOutputs {
		return "default", nil // its workspace argument is the service's name for one
	}
	workspace, err := r.text("workspace", "workspace")
	return cmp.Or(workspace, "default"), err
}

// tfeSetting gives a tfe_outputs the settings of the remote backend that keeps the same state.
func (r *Read) tfeSetting(name string) (string, error) {
	switch name {
	case "workspaces.name":
		return r.text("workspace", "workspace")
	case "organization":
		if own, err := r.text(name, name); own != "" || err != nil {
			return own, err
		}
		value, err := r.tfeProviderSetting(name)
		return cmp.Or(value, r.scope.root.Env.Get("TFE_ORGANIZATION")), err
	case "hostname":
		value, err := r.tfeProviderSetting(name)
		return cmp.Or(value, r.scope.root.Env.Get("TFE_HOSTNAME")), err
	}
	return "", nil
}

// tfeProviderSetting looks in the read's module, and then in those that call it.
func (r *Read) tfeProviderSetting(name string) (string, error) {
	for at := (Scope{instance: r.scope.instance}); at.instance != nil; at.instance = at.caller.instance {
		providers := at.module.Declarations().TFEProviders
		if at.instance != r.scope.instance && len(providers) > 1 {
			return unknown.Text(name) // a module call may pass on any of them
		}
		if block, found := providers[r.ProviderAlias()]; found {
			return at.Argument(block.Arguments, name).Text(name)
		}
	}
	return "", nil
}
