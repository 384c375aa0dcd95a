package pick

import (
	"context"
	"errors"
	"fmt"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// ForCommand is [Picker.For] in a unit whose own runner, such as Terragrunt, starts
// the client by a name or a path. With an empty command the unit decides.
func (p *Picker) ForCommand(ctx context.Context, call client.Call, command string) (choice Choice, err error) {
	if p.options.Path != "" || command == "" {
		return p.For(ctx, call)
	}
	if p.installs() && IsCommand(command) {
		return p.installing(ctx, call, command)
	}
	u, err := p.unit(call)
	if err != nil {
		return choice, err
	}
	path, err := client.LookPath(command)
	if err != nil {
		return choice, remedy.Add(fmt.Errorf("cannot run its client, %s: %w", command, errors.Unwrap(err)), "install that, or give --tf-path")
	}
	choice.Client, err = p.identify(ctx, path, u)
	return choice, err
}
