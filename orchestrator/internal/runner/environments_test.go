package runner

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

const twoEnvironments = `
unit "{net,app}" {
  environments   = ["dev", "prod"]
  backend_config = ["path=${unit.environment}.tfstate"]
  vars           = { name = unit.environment }
}
unit "app" { after = ["net"] }
`

func TestAFailureSkipsOnlyItsOwnEnvironment(t *testing.T) {
	r := newRig(t, twoEnvironments)
	failInDev := func(o *Options) {
		o.Launch = func(ctx context.Context, call client.Call) (int, error) {
			if slices.Contains(call.Args, "-var=name=dev") {
				return 1, nil
			}
			return r.launch(ctx, call)
		}
	}
	r.run("apply -auto-approve", 1, []string{"app@dev skipped: net@dev failed", "net@prod succeeded", "app@prod succeeded"}, failInDev)
}

func TestHowOftenACommandRunsInAUnitWithEnvironments(t *testing.T) {
	r := newRig(t, twoEnvironments)
	for line, want := range map[string][]string{
		"init":           {"net init -backend-config=path=dev.tfstate", "net init -backend-config=path=prod.tfstate"},
		"fmt":            {"net fmt"},
		"providers lock": {"net providers lock"},
	} {
		if r.run(line, 0, nil, only("net")); !slices.Equal(r.calls, want) {
			t.Errorf("%s made the calls %q", line, r.calls)
		}
	}
}

func TestEnvironmentsThatShareAStateAreRefusedEvenAlone(t *testing.T) {
	r := newRig(t, `unit "net" { environments = ["dev", "prod"] }`)
	r.refused("apply -auto-approve", "net@dev and net@prod would share one state", only("net@dev"))
	r.run("validate", 0, []string{"net@dev succeeded", "net@prod succeeded"})
}

func TestTwoStatesAreNotMigratedIntoOne(t *testing.T) {
	r := newRig(t, twoEnvironments)
	r.refused("init -force-copy -backend-config=path=one.tfstate", "nothing was migrated: the backends of net@dev and net@prod", only("net"))
	r.run("init -force-copy -backend-config=path=one.tfstate", 0, nil, only("net@dev"))
	r.run("init -force-copy", 0, nil, only("net"))
}

// stateNeedsProvider is an installer whose init in prod must add to the lock file.
type stateNeedsProvider struct {
	installer
	note func(event string)
	// devRuns is closed once dev's command has started, and refused once prod's first init has failed.
	devRuns, refused chan struct{}
}

func (i stateNeedsProvider) Proven(ctx context.Context, c *client.Client) *client.Client {
	if c.Path == "prod" {
		<-i.devRuns
	}
	return i.installer.Proven(ctx, c)
}

func (i stateNeedsProvider) Prepare(_ context.Context, call client.Call, flags []string) (int, error) {
	i.note("init " + strings.Join(flags, " "))
	if slices.Contains(flags, "-lockfile=readonly") {
		defer close(i.refused)
		_, err := io.WriteString(call.Stderr, "Error: "+lockFileIsReadOnly+"\n")
		return 1, err
	}
	return 0, nil
}

func TestTheLockFileChangesOnlyWhileNoOtherEnvironmentUsesIt(t *testing.T) {
	r := newRig(t, twoEnvironments)
	var mu sync.Mutex
	var events []string
	fake := stateNeedsProvider{installer: installer{r}, devRuns: make(chan struct{}), refused: make(chan struct{}), note: func(event string) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, event)
	}}
	r.run("refresh", 0, []string{"net@dev succeeded", "net@prod succeeded"}, only("net"), func(o *Options) {
		o.Parallelism, o.Installer = 2, fake
		clientOf := o.ClientOf
		o.ClientOf = func(target *estate.Target) (*client.Client, error) {
			c, err := clientOf(target)
			c.Path = target.Environment
			return c, err
		}
		o.Launch = func(_ context.Context, call client.Call) (int, error) {
			if call.Client.Path == "dev" {
				close(fake.devRuns)
				<-fake.refused
			}
			fake.note(call.Client.Path + " ends")
			return 0, nil
		}
	})
	want := []string{
		"init -backend-config=path=dev.tfstate", "init -backend-config=path=prod.tfstate -lockfile=readonly", "dev ends",
		"init -backend-config=path=prod.tfstate", "prod ends",
	}
	if !slices.Equal(events, want) || strings.Contains(r.printed.String(), lockFileIsReadOnly) {
		t.Errorf("the events were %q, and it printed:\n%s", events, &r.printed)
	}
}
