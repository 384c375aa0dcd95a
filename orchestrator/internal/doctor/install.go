package doctor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tfcache/tfcache/internal/quantity"
)

// NotYetInstalled is the error of [Options.Install] for a client that a run would
// install. Its text says which.
type NotYetInstalled string

func (n NotYetInstalled) Error() string { return string(n) + " is not installed yet" }

// describeInstalls says what a run would install, for which units.
func (e *examination) describeInstalls(units map[NotYetInstalled][]string) {
	for _, wanted := range slices.Sorted(maps.Keys(units)) {
		detail := fmt.Sprintf("would install %s, for %s, such as %s", string(wanted), quantity.Count(len(units[wanted]), "unit"), units[wanted][0])
		if e.Offline {
			e.add(Warning, detail, "offline, that works only if the cache has it; see \"tfcache ls client\", and import a bundle if not")
		} else {
			e.ok("%s", detail)
		}
	}
}
