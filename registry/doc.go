// Package registry talks to provider and module registries and to network
// mirrors: discovery, version lists, downloads and verification. It stores
// nothing.
package registry
