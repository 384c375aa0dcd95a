package orchestrator

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/install/warm"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/terragrunt"
)

// noteLacks records what a unit needs and the cache cannot give it.
func (w *workbench) noteLacks(unit *survey.Survey, list *warm.List) {
	name := usertext.Printable(unit.Name)
	if unit.RunnerSource != "" {
		list.Lack(fmt.Sprintf("%s: its source, %s, which Terragrunt downloads by itself", name, usertext.Printable(unit.RunnerSource)))
	}
	for _, unseen := range unit.Unseen {
		list.Lack(name + ": " + usertext.Printable(unseen))
	}
	for _, call := range w.uncachedModules(unit) {
		list.Lack(fmt.Sprintf("%s: %s, which cannot be cached, so the client fetches it in every init", name, usertext.Printable(call)))
	}
}

// listFailed returns the error of a unit whose survey failed. One that is merely out
// of Terragrunt's reach has none: its lock file is listed, and the rest is lacking.
func (w *workbench) listFailed(ctx context.Context, unit survey.Unit, failure error, list *warm.List) error {
	name := usertext.Printable(unit.Name)
	if !errors.Is(failure, terragrunt.ErrOutOfReach) {
		return fmt.Errorf("%s: %w", name, failure)
	}
	list.Lack(fmt.Sprintf("%s: all that its lock file does not name, as %v", name, failure))
	lock, _, err := lockfile.Read(unit.Dir)
	if err != nil {
		return err
	}
	resolver, err := w.resolverIn(ctx, unit.Dir)
	if err == nil {
		list.AddLock(lock, resolver)
	}
	return err
}
