package tfconfig

import (
	"os"
	"strings"
)

const mainVarFile = "terraform.tfvars"

// IsAutomaticVarFile reports whether the client reads a file of this name in a root module without being told to.
func IsAutomaticVarFile(name string) bool {
	name = strings.TrimSuffix(name, ".json")
	return name == mainVarFile || strings.HasSuffix(name, ".auto.tfvars")
}

// AutomaticVarFiles returns the names of those in a folder, in the order that the client reads them.
func AutomaticVarFiles(dir string) []string {
	var first, rest []string
	entries, _ := os.ReadDir(dir) // a folder that cannot be listed has no configuration either
	for _, entry := range entries {
		switch name := entry.Name(); {
		case !IsAutomaticVarFile(name):
		case strings.TrimSuffix(name, ".json") == mainVarFile:
			first = append(first, name)
		default:
			rest = append(rest, name)
		}
	}
	return append(first, rest...)
}
