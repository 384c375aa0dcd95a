package install

import (
	"errors"
	"regexp"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// listed matches a provider's line in either part of the listing. The tree is
// drawn with spaces that do not break.
var listed = regexp.MustCompile(`^[\s\x{a0}│├└─]*provider\[([^\]]+)\](.*)$`)

// parseListing reads the output of the client's "providers" command, for which
// there is no form meant for programs.
func parseListing(text string) (map[tfaddr.Provider]requirement, error) {
	_, rest, ok := strings.Cut(text, "Providers required by configuration:")
	if !ok {
		return nil, errors.New("providers printed no list")
	}
	configuration, state, _ := strings.Cut(rest, "Providers required by state:")
	required := map[tfaddr.Provider]requirement{}
	for part, lines := range []string{configuration, state} {
		for line := range strings.Lines(lines) {
			match := listed.FindStringSubmatch(strings.TrimRight(line, "\r\n"))
			if match == nil {
				continue
			}
			provider, err := hostname.Provider(match[1])
			if err != nil {
				return nil, err
			}
			if provider.IsBuiltIn() {
				continue
			}
			r, known := required[provider]
			r.stateOnly = r.stateOnly || !known && part == 1
			if terms := strings.TrimSpace(match[2]); terms != "" {
				constraints, err := lockfile.ParseConstraints(terms)
				if err != nil {
					return nil, err
				}
				r.constraints = append(r.constraints, constraints...)
			}
			required[provider] = r
		}
	}
	return required, nil
}
