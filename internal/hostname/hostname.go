// Package hostname parses registries' names, and the addresses that hold them.
// The clients' libraries accept a name that is not valid UTF-8, and then panic
// when they print it.
package hostname

import (
	"errors"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"golang.org/x/net/idna"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Parse is [svchost.ForComparison].
func Parse(text string) (svchost.Hostname, error) {
	host, err := svchost.ForComparison(text)
	return checked(host, host, err)
}

// Provider is [tfaddr.ParseProviderSource].
func Provider(text string) (tfaddr.Provider, error) {
	provider, err := tfaddr.ParseProviderSource(text)
	return checked(provider, provider.Hostname, err)
}

// Module is [tfaddr.ParseModuleSource].
func Module(text string) (tfaddr.Module, error) {
	module, err := tfaddr.ParseModuleSource(text)
	return checked(module, module.Package.Host, err)
}

func checked[T svchost.Hostname | tfaddr.Provider | tfaddr.Module](parsed T, host svchost.Hostname, err error) (none T, _ error) {
	if err != nil {
		return none, err
	}
	name, _, _ := strings.Cut(string(host), ":")
	if _, err := idna.Lookup.ToUnicode(name); err != nil {
		return none, remedy.Add(errors.New("the host name has a character that is not allowed"), "check the text's encoding")
	}
	return parsed, nil
}
