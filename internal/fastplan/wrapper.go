package fastplan

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/tfcache/tfcache/internal/userfile"
)

var initWord = regexp.MustCompile(`\binit\b`)

// checkWrapper refuses a script that may run an init before the command. That init
// would inherit TF_REATTACH_PROVIDERS, skip those providers, and never connect to them.
func (c command) checkWrapper() error {
	if !c.call.Client.Wrapper {
		return nil
	}
	script, _ := userfile.Read(c.call.Client.Path, userfile.Settings) // A compiled program is too large for this.
	if bytes.HasPrefix(script, []byte("#!")) && initWord.Match(script) {
		return errors.New("the script that starts the client mentions init")
	}
	return nil
}

// checkAgain repeats the checks once the client has connected, because a wrapper
// may have generated configuration or replaced a provider in between.
func (p *Plan) checkAgain(ctx context.Context) error {
	now := &Plan{planner: p.planner, log: p.log, command: p.command}
	if err := now.check(ctx); err != nil {
		return err
	}
	isNew := func(pkg installed) bool {
		return !slices.ContainsFunc(p.packages, func(old installed) bool { return old.executable == pkg.executable && old.hash == pkg.hash })
	}
	if len(now.packages) != len(p.packages) || slices.ContainsFunc(now.packages, isNew) || !maps.Equal(now.types, p.types) || !slices.Equal(now.backendEnv, p.backendEnv) {
		return errors.New("the unit was changed on the way to the client")
	}
	return nil
}
