package testbed

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tfcache/tfcache/internal/testbed/standin"
)

type bedKey struct{}

// Scripts runs each testscript in dir, in a bed of its own. $TF is the client's
// path, which is also tfcache's --tf-path, and $HOST its registry. $STATE is the
// state folder, and [tofu] is a condition.
// With no clients given, it is the newer OpenTofu. More commands:
//
//	exits CODE PROGRAM ARGS...      like exec, for an exact exit code
//	fault NAME|none                 see standin.Fault
//	publish ADDRESS VERSION         adds a provider that installs but does not run
//	withdraw ADDRESS VERSION
//	downloads ADDRESS VERSION N     its archive has crossed the wire N times
//	requests N                      the registry has had N requests
//	forget                          sets those two counts to zero
func Scripts(t *testing.T, dir string, clients ...Client) {
	if clients == nil {
		clients = Clients(t)[:1]
	}
	for _, client := range clients {
		t.Run(client.Name, func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir: dir, Cmds: scriptCommands(), RequireExplicitExec: true,
				Condition: func(name string) (bool, error) {
					if name != "tofu" {
						return false, errors.New("no such condition")
					}
					return client.OpenTofu, nil
				},
				Setup: func(env *testscript.Env) error {
					bed := New(env.T().(testing.TB))
					env.Values[bedKey{}] = bed
					for _, entry := range bed.With("TF="+client.Path, "TFCACHE_TF_PATH="+client.Path, "HOST="+client.Host, "STATE="+bed.StateDir).Env {
						name, value, _ := strings.Cut(entry, "=")
						env.Setenv(name, value)
					}
					return nil
				},
			})
		})
	}
}

type scriptCommand = func(ts *testscript.TestScript, negated bool, args []string)

func scriptCommands() map[string]scriptCommand {
	onRegistry := func(arguments int, do func(*testscript.TestScript, *standin.Registry, []string)) scriptCommand {
		return func(ts *testscript.TestScript, negated bool, args []string) {
			if negated || len(args) != arguments {
				ts.Fatalf("this command takes %d arguments and no !", arguments)
			}
			do(ts, ts.Value(bedKey{}).(*Bed).Registry, args)
		}
	}
	return map[string]scriptCommand{
		"exits": exits,
		"fault": onRegistry(1, func(_ *testscript.TestScript, g *standin.Registry, args []string) {
			g.SetFault(standin.Fault(strings.TrimPrefix(args[0], "none")))
		}),
		"publish": onRegistry(2, func(ts *testscript.TestScript, g *standin.Registry, args []string) {
			ts.Check(g.Publish(standin.Provider{Address: args[0], Version: args[1]}))
		}),
		"withdraw": onRegistry(2, func(_ *testscript.TestScript, g *standin.Registry, args []string) { g.Withdraw(args[0], args[1]) }),
		"forget":   onRegistry(0, func(_ *testscript.TestScript, g *standin.Registry, _ []string) { g.Reset() }),
		"downloads": onRegistry(3, func(ts *testscript.TestScript, g *standin.Registry, args []string) {
			if got := strconv.FormatFloat(g.Downloads(args[0], args[1]), 'g', 3, 64); got != args[2] {
				ts.Fatalf("it was downloaded %s times", got)
			}
		}),
		"requests": onRegistry(1, func(ts *testscript.TestScript, g *standin.Registry, args []string) {
			if got := g.Requests(); strconv.Itoa(len(got)) != args[0] {
				ts.Fatalf("the registry had %d requests: %v", len(got), got)
			}
		}),
	}
}

func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: exits CODE PROGRAM ARGS...")
	}
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = failed.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("it exited %d", code)
	}
}
