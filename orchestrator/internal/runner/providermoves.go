package runner

import (
	"path/filepath"

	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// earlierLocks are the units' lock files as they were before the change under review, or before the run.
type earlierLocks map[*estate.Unit]lockfile.File

// readEarlierLocks takes a file that is missing or damaged for one that locks nothing.
func readEarlierLocks(jobs jobList, read func(path string) ([]byte, error)) earlierLocks {
	locks := earlierLocks{}
	for _, j := range jobs {
		if _, known := locks[j.target.Unit]; !known && read != nil {
			raw, _ := read(filepath.Join(j.target.Unit.Dir, lockfile.Name))
			locks[j.target.Unit], _ = lockfile.Parse(lockfile.Name, raw)
		}
	}
	return locks
}

// moves returns the providers that a unit now locks at another version.
func (e earlierLocks) moves(unit *estate.Unit) (moves []report.ProviderMove) {
	if len(e[unit]) == 0 {
		return nil
	}
	now, _, _ := lockfile.Read(unit.Dir) // the client has reported a damaged one
	for _, provider := range now.Providers() {
		if before, locked := e[unit][provider]; locked && before.Version != now[provider].Version {
			moves = append(moves, report.ProviderMove{Provider: provider.String(), From: before.Version.String(), To: now[provider].Version.String()})
		}
	}
	return moves
}
