// Package hostalias works out which registry localterraform.com stands for in a
// unit. The cloud and remote backends make that name an alias of their own host,
// so that one configuration works with any Terraform Enterprise.
package hostalias

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	svchost "github.com/hashicorp/terraform-svchost"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// Generic is the alias, except under OpenTofu's remote backend.
const Generic svchost.Hostname = "localterraform.com"

// Alias says that one hostname stands for another. The zero Alias changes nothing.
type Alias struct {
	From svchost.Hostname
	// To is empty if only the client can tell the backend's host. Doubt says why.
	To    svchost.Hostname
	Doubt string
}

// Resolve returns the host that is asked for a package that an address places
// on host. It fails if that is the alias, and its target is unknown.
func (a Alias) Resolve(host svchost.Hostname) (svchost.Hostname, error) {
	switch {
	case host != a.From:
		return host, nil
	case a.To == "":
		return host, fmt.Errorf("cannot tell which host %s stands for: %s", a.From, a.Doubt)
	}
	return a.To, nil
}

// Unit is what the client goes by when it sets up a unit's backend.
type Unit struct {
	OpenTofu bool
	Root     *tfconfig.Module
	Args     client.Args
	Env      client.Env
	Saved    datadir.Backend // what an earlier init set up
}

// Find returns the alias that the unit's backend sets.
func Find(unit Unit) Alias {
	saved, backend := unit.Saved, unit.Root.Backend
	switch {
	case backend != nil && tfconfig.Hosted(backend.Type):
	case tfconfig.Hosted(saved.Type):
		return Alias{From: unit.aliasOf(saved.Type), Doubt: "the unit is leaving its " + saved.Type + " backend; run init first"}
	case backend == nil && len(unit.Root.Doubts) > 0:
		return Alias{From: Generic, Doubt: unit.Root.Doubts[0].String()}
	default:
		return Alias{}
	}

	alias := Alias{From: unit.aliasOf(backend.Type)}
	name, known := unit.hostname(backend, saved)
	if name == "" && !unit.OpenTofu { // OpenTofu has no default
		name = "app.terraform.io"
	}
	if host, err := hostname.Parse(name); known && err == nil {
		alias.To = host
	} else {
		alias.Doubt = "the backend's hostname is missing, computed or has changed; write it in the backend's block, or in backend_config in tfcache.hcl"
	}
	return alias
}

func (u Unit) aliasOf(backendType string) svchost.Hostname {
	if u.OpenTofu && backendType == "remote" {
		return "localtofu.com"
	}
	return Generic
}

// hostname returns the backend's "hostname" setting, which is empty if it is not set.
func (u Unit) hostname(backend *tfconfig.Backend, saved datadir.Backend) (name string, known bool) {
	name, known = backend.Settings.Literal["hostname"], !slices.Contains(backend.Settings.Computed, "hostname")
	if backend.Type == "cloud" { // it takes no -backend-config
		return cmp.Or(name, u.Env.Get("TF_CLOUD_HOSTNAME")), known
	}
	values := u.Args.Values("backend-config")
	if values == nil && saved.Type == backend.Type && !u.Args.Bool("reconfigure") && !u.Args.MigratesState() {
		// The client keeps what the last init was given, unless the block has changed since.
		return saved.Text("hostname"), name == "" || name == saved.Text("hostname")
	}
	if values == nil && name == "" && backend.Settings.Literal["organization"] == "" {
		return "", false // the block is partial, and the rest may well name a host
	}
	if piped, _ := u.Args.Pipes(u.Root.Dir); slices.ContainsFunc(piped, func(flag client.Flag) bool { return flag.Name == "backend-config" }) {
		return "", false // reading it would leave the client nothing
	}
	for _, value := range values {
		if key, setting, assigns := strings.Cut(value, "="); key == "hostname" && assigns {
			name, known = setting, true
		} else if !assigns {
			name, known = hostnameInFile(userpath.From(u.Root.Dir, value), name, known)
		}
	}
	return name, known
}

// hostnameInFile reads a -backend-config file. If that does not set the hostname,
// the earlier answer stands.
func hostnameInFile(path, earlier string, earlierKnown bool) (name string, known bool) {
	text, err := userfile.ReadRegular(path, userfile.Configuration)
	if err != nil {
		return "", false
	}
	file, problems := userfile.ParseHCL(text, path)
	if problems.HasErrors() {
		return "", false
	}
	settings, _ := file.Body.JustAttributes() // it complains of the workspaces block, and still returns the rest
	if settings["hostname"] == nil {
		return earlier, earlierKnown
	}
	value, problems := userfile.Evaluate(settings["hostname"].Expr, nil)
	if problems.HasErrors() || value.Type() != cty.String || value.IsNull() {
		return "", false
	}
	return value.AsString(), true
}
