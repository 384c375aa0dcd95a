// Package route spells the paths of a tfcache server, for the server and for all
// that call it. It is apart from serverapi so that registry and cliconfig can import it.
package route

import (
	"net/url"

	svchost "github.com/hashicorp/terraform-svchost"
)

// The paths, below a server's URL.
const (
	Mirror    = "/v1/mirror"
	Providers = "/v1/providers"
	Modules   = "/v1/modules"
	Clients   = "/v1/clients" // the releases of OpenTofu and Terraform
	Files     = "/v1/files"   // clients send no token for these

	API      = "/api"
	Status   = API + "/v1/status"
	Packages = API + "/v1/packages"
	Warm     = API + "/v1/warm" // a job is at Warm/{id}

	Metrics = "/metrics"
	Health  = "/healthz"
	Ready   = "/readyz"
)

// UnservedHeader has the value "unserved" when a server does not answer for the
// registry that was asked for. It tells a runner to go to the origin.
const UnservedHeader = "Tfcache-Host"

// UnsignedHeader comes with the 404 for a package record, if the server has that package
// with no signature. Its value is the archive's SHA-256. It tells a runner to ask [Mirror].
const UnsignedHeader = "Tfcache-Unsigned"

// ForHost is the URL at which a server offers one registry's [Providers] or [Modules].
func ForHost(server *url.URL, service string, host svchost.Hostname) string {
	return server.JoinPath(service, host.String(), "/").String()
}
