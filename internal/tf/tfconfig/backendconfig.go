package tfconfig

import (
	"maps"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// BackendConfigNames returns the names of the settings that -backend-config
// values give, each a "name=value" or a file whose path starts from root. A file
// that cannot be read gives none, and is for the client to report.
func BackendConfigNames(root string, values []string) (names []string) {
	for _, value := range values {
		if name, _, assigns := strings.Cut(value, "="); assigns {
			names = append(names, name)
			continue
		}
		text, _ := userfile.ReadRegular(userpath.From(root, value), userfile.Configuration)
		file, _ := userfile.ParseHCL(text, value)
		settings, _ := file.Body.JustAttributes() // it complains of a block, and still returns the rest
		names = slices.AppendSeq(names, maps.Keys(settings))
	}
	return names
}
