// Package registry talks to provider and module registries and to network
// mirrors: discovery, version lists, downloads, verification and the sources
// of modules. It stores nothing.
package registry
