package runner

import (
	"fmt"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// checkSharedStates refuses to apply two units that name one state: the second would destroy what the first has made.
// It also refuses to migrate both, as the second state would overwrite the first.
func checkSharedStates(jobs jobList, c command) error {
	migrates := c.is("init") && c.MigratesState()
	if !c.applies() && !migrates {
		return nil
	}
	keepers := map[stateaddr.Address]*estate.Target{}
	for _, j := range jobs {
		if !j.target.State.Certain() || j.command.Has("state") { // -state names another file
			continue
		}
		switch other := keepers[j.target.State]; {
		case other == nil || other.Instance == j.target.Instance:
			keepers[j.target.State] = j.target
		case migrates:
			return remedy.Add(fmt.Errorf("nothing was migrated: the backends of %s and %s name the same state, so one would overwrite the other", other.Name, j.target.Name),
				"give each a state of its own")
		default:
			return remedy.Add(fmt.Errorf("nothing was applied: the backends of %s and %s name the same state, so each would destroy the other's resources", other.Name, j.target.Name),
				`give one a state of its own, and run "init -reconfigure" in it`)
		}
	}
	return nil
}

// warnOfSharedStates also speaks of a unit that is not chosen, whose resources are as much at risk.
func warnOfSharedStates(o Options, c command) {
	if !c.is("plan", "apply", "destroy") || c.Has("state") {
		return
	}
	named := map[*estate.Target]bool{}
	for _, target := range o.Targets {
		if other := target.SharesStateWith; other != nil && !named[target] {
			named[other] = true
			o.Console.Err.Print(fmt.Sprintf("Warning: the backends of %s and %s name the same state, so each may plan to destroy the other's resources.",
				usertext.Printable(min(target.Name, other.Name)), usertext.Printable(max(target.Name, other.Name))))
		}
	}
}
