// Package mirror is tfcache's HTTP server. It offers a cache to Terraform and
// OpenTofu as a network mirror and as a registry, and to its operators as
// metrics, a JSON API and a status page.
//
// [Serve] is the long-running server. The runner embeds the same protocols, on
// loopback, for the clients that it starts.
package mirror
