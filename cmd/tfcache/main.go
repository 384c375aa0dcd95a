// Command tfcache downloads each Terraform or OpenTofu provider once, verifies
// it, and links it into every root module that needs it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/tfcache/tfcache/cmd/tfcache/internal/lategc" // for a quick start as a shim
	"github.com/tfcache/tfcache/internal/modulegetter/helper"
	"github.com/tfcache/tfcache/internal/redact"
)

func main() {
	if isHelper, err := helper.Run(context.Background()); isHelper {
		end(err)
	}
	g := &globals{usersPath: os.Getenv("PATH")}
	isShim, err := runAsShim(context.Background())
	if !isShim {
		err = newRoot(g).ExecuteContext(context.Background())
	}
	end(err)
}

// end ends the program with a command's result.
func end(err error) {
	if code, ok := errors.AsType[exitCode](err); ok {
		os.Exit(int(code))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "tfcache:", redact.Text(err.Error()))
		os.Exit(1)
	}
	os.Exit(0)
}

// exitCode ends the program with no further message.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// exitWith is the result of a command that chooses its own exit code.
func exitWith(code int, err error) error {
	if err == nil && code != 0 {
		return exitCode(code)
	}
	return err
}

// interruptible ends a context at the first interrupt or SIGTERM. A second one
// ends the program. Commands that run clients pass signals on instead.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
