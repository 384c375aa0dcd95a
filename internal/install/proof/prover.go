// Package proof tries out a release of OpenTofu or Terraform that tfcache does
// not know, so that it can have the fast init on the day it ships.
//
// A proof runs the client against a tiny registry on loopback, first alone, to
// measure its quirks, and then beneath tfcache's own fast init, which must end
// with the same lock file, files and output. checks.go lists what is tried.
package proof

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/tf/client"
)

// timeLimit ends a proof whose client hangs. It is generous, because the
// machine may be busy.
const timeLimit = 2 * time.Minute

// Options say where a [Prover] works.
type Options struct {
	// Verdicts is where verdicts are remembered. With the zero value, none is.
	Verdicts atomicfile.Folder
	// Scratch makes a private folder, which the prover removes after use.
	Scratch func() (string, error)
	// RetryFailed proves a client again if it is remembered to have failed.
	RetryFailed bool
	Log         *zap.Logger
}

// Prover proves each client once. It is safe for concurrent use.
type Prover struct {
	options Options
	checks  []check
	limit   time.Duration // for one proof
	// Proofs belong to the prover, not to the caller that happened to be first.
	tasks  *flight.Tasks
	proofs flight.Group[string, Verdict] // by the client's path and release
}

// NewProver returns a prover that works until ctx ends or it is closed.
func NewProver(ctx context.Context, options Options) *Prover {
	options.Log = cmp.Or(options.Log, zap.NewNop())
	p := &Prover{options: options, checks: checks, limit: timeLimit, tasks: flight.NewTasks(ctx)}
	p.proofs.Keep = flight.KeepAll
	return p
}

// Close abandons the proofs that are still running.
func (p *Prover) Close() { p.tasks.Stop() }

// Start begins to prove c if its release is not known, and returns at once.
func (p *Prover) Start(c *client.Client) {
	if !c.Known {
		p.begin(c)
	}
}

// Proven waits for the proof of c, and returns the client with the quirks that
// were measured. A known release is returned as it is, and so is one whose
// proof could not be finished, which then gets the ordinary init.
func (p *Prover) Proven(ctx context.Context, c *client.Client) *client.Client {
	if c.Known {
		return c
	}
	verdict, err := p.Verdict(ctx, c)
	if err != nil {
		return c
	}
	proven := *c
	proven.Quirks = verdict.Quirks
	return &proven
}

// Verdict waits for the proof of c, whether or not its release is known. An
// error, such as an interrupt or a full disk, says nothing about the client.
func (p *Prover) Verdict(ctx context.Context, c *client.Client) (Verdict, error) {
	return p.begin(c).Wait(ctx)
}

func (p *Prover) begin(c *client.Client) *flight.Call[Verdict] {
	proof, _ := p.proofs.Start(p.tasks, c.Path+" "+c.String(), func(ctx context.Context) (Verdict, error) {
		verdict, err := p.recallOrProve(c)
		if err != nil && ctx.Err() == nil {
			p.options.Log.Warn(fmt.Sprintf("%s is new to tfcache and could not be checked, so it gets the ordinary init this time: %v", c, err))
		}
		return verdict, err
	})
	return proof
}

// recallOrProve looks for a verdict, takes the lock, looks again, and only then
// proves, so that processes which start together prove a client once.
func (p *Prover) recallOrProve(c *client.Client) (Verdict, error) {
	ctx, cancel := p.limited()
	defer cancel()
	subject, err := identify(ctx, c)
	if err != nil {
		return Verdict{}, err
	}
	file := verdictFile{p.options.Verdicts, subject.verdictName(p.checks)}
	if verdict, ok := p.recall(file, c); ok {
		return verdict, nil
	}
	defer file.lock(ctx)()
	if verdict, ok := p.recall(file, c); ok {
		return verdict, nil
	}

	// The wait for another process does not count against this proof.
	ctx, cancel = p.limited()
	defer cancel()
	began := time.Now()
	verdict, err := prove(ctx, subject, p.options.Scratch, p.checks)
	if err != nil {
		return Verdict{}, err
	}
	p.options.Log.Debug("checked a new client", zap.Stringer("client", c), zap.Int("failed", len(verdict.Failures)), zap.Duration("took", time.Since(began)))
	if len(verdict.Failures) > 0 {
		p.options.Log.Warn(fmt.Sprintf(`%s %s; "tfcache doctor" says more`, c, verdict.Failures[0].Summary()))
	}
	if err := file.write(verdict); err != nil {
		p.options.Log.Debug("the verdict is not remembered", zap.Error(err))
	}
	return verdict, nil
}

func (p *Prover) limited() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(p.tasks.Context(), p.limit, fmt.Errorf("the checks took more than %s", p.limit))
}

func (p *Prover) recall(file verdictFile, c *client.Client) (Verdict, bool) {
	verdict, ok := file.read()
	if !ok || p.options.RetryFailed && len(verdict.Failures) > 0 {
		return Verdict{}, false
	}
	for _, failure := range verdict.Failures {
		p.options.Log.Debug(c.String()+" "+failure.Summary(), zap.String("detail", failure.Detail))
	}
	return verdict, true
}
