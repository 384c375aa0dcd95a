// Package mirror is tfcache's long-running server; see [Serve]. It offers a cache
// to Terraform and OpenTofu as a network mirror and as a registry, and to its
// operators as metrics, a JSON API and a status page.
package mirror

import "github.com/tfcache/tfcache/internal/protocol"

// Embed starts the server that the runner gives its own clients.
//
// Deprecated: Its argument cannot be made outside tfcache. Use [Serve].
func Embed(options protocol.EmbedOptions) (protocol.Embedded, error) { return protocol.Embed(options) }
