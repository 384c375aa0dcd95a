package transcript

import (
	"errors"
	"regexp"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// listed matches a provider's line. The tree is drawn with spaces that do not break.
var listed = regexp.MustCompile(`^[\s\x{a0}│├└─]*provider\[([^\]]+)\](.*)$`)

// ReadProviders reads the output of the "providers" command, which has no form
// meant for programs. stateOnly marks the required ones that only the state needs.
func ReadProviders(text string) (required map[tfaddr.Provider]lockfile.Constraints, stateOnly map[tfaddr.Provider]bool, _ error) {
	_, rest, ok := strings.Cut(text, "Providers required by configuration:")
	if !ok {
		return nil, nil, errors.New("providers printed no list")
	}
	required, stateOnly = map[tfaddr.Provider]lockfile.Constraints{}, map[tfaddr.Provider]bool{}
	inState := false
	for line := range strings.Lines(rest) {
		inState = inState || strings.Contains(line, "Providers required by state:")
		match := listed.FindStringSubmatch(strings.TrimRight(line, "\r\n"))
		if match == nil {
			continue
		}
		provider, badAddress := hostname.Provider(match[1])
		constraints, badConstraints := lockfile.ParseConstraints(strings.TrimSpace(match[2]))
		if err := errors.Join(badAddress, badConstraints); err != nil {
			return nil, nil, err
		}
		if _, known := required[provider]; !provider.IsBuiltIn() {
			required[provider] = append(required[provider], constraints...)
			stateOnly[provider] = stateOnly[provider] || inState && !known
		}
	}
	return required, stateOnly, nil
}
