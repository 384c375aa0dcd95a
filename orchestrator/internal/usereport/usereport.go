// Package usereport tells a server which providers and modules a run's units use.
//
// It reports once as the run starts, which also opens the connection. The units that
// have changed since are reported each minute, and at the end. The run does not wait for
// the server's work, and a report that fails is lost: the next run sends the same again.
package usereport

import (
	"context"
	"net/http/httptrace"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/uses"
)

const (
	// sendTime is how long a report has to leave this machine, before a run ends without it.
	sendTime = time.Second
	// replyTime is how long the connection is then kept. A proxy may drop a request whose sender has gone.
	replyTime = 100 * time.Millisecond
	// reportEvery matters to a command that runs for days, as Atlantis does beneath exec.
	reportEvery = time.Minute
)

// Unit is a root module on this machine, with what it uses.
type Unit struct {
	Dir      string
	Packages []uses.Package
	// Runs counts the commands that have run in it, if there can be several.
	Runs int
}

// Options say what is reported, and to whom.
type Options struct {
	// Server returns the client that calls the server.
	Server func(context.Context) (serverapi.Client, error)
	// Units reads the units as they are now.
	Units func() []Unit
	// Base is the folder that stands for the top of a checkout, for a unit that is in none.
	Base string
	Env  client.Env
	Log  *zap.Logger
}

// reporter is the state of one run's reports.
type reporter struct {
	Options
	server    func() (serverapi.Client, error)
	checkouts checkouts

	mu       sync.Mutex
	reported map[string]Unit // by Dir
}

// Start sends the first report in the background. The run calls finish when it has ended.
func Start(ctx context.Context, options Options) (finish func()) {
	// An interrupted run has used its packages too.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	r := &reporter{Options: options, checkouts: checkouts{base: options.Base, env: options.Env}, reported: map[string]Unit{}}
	r.server = sync.OnceValues(func() (serverapi.Client, error) { return options.Server(ctx) })
	first := r.send(ctx, r.changed)
	ending := make(chan struct{})
	var background sync.WaitGroup
	background.Go(func() {
		for ticks, ended := time.Tick(reportEvery), false; !ended; {
			select {
			case <-ticks:
			case <-ending:
				ended = true
			}
			// A server that has not taken the first report must not hold up the end twice.
			if first != nil && !first.wait() && ended {
				return
			}
			first = nil
			if changed := r.changed(); len(changed) > 0 {
				r.send(ctx, func() []Unit { return changed }).wait()
			}
		}
	})
	return func() {
		close(ending)
		background.Wait()
		cancel()
	}
}

// changed returns the units that differ from when it last returned them.
func (r *reporter) changed() []Unit {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(r.Units(), func(unit Unit) bool {
		before := r.reported[unit.Dir]
		r.reported[unit.Dir] = unit
		// A unit that is not initialised yet has not stopped using anything.
		return len(unit.Packages) == 0 || before.Runs == unit.Runs && slices.Equal(before.Packages, unit.Packages)
	})
}

// delivery is a report on its way.
type delivery struct {
	started time.Time
	// written gets the time at which the last request left, and done the result.
	written chan time.Time
	done    chan error
}

func (r *reporter) send(ctx context.Context, units func() []Unit) *delivery {
	d := &delivery{started: time.Now(), written: make(chan time.Time, 1), done: make(chan error, 1)}
	go func() {
		err := r.post(ctx, units(), d.written)
		if err != nil && ctx.Err() == nil {
			r.Log.Debug("the server was not told which packages are in use", zap.Error(err))
		}
		d.done <- err
	}()
	return d
}

func (r *reporter) post(ctx context.Context, units []Unit, written chan<- time.Time) error {
	var report uses.Report
	for _, unit := range units {
		repository, path := r.checkouts.place(ctx, unit.Dir)
		report.Units = append(report.Units, uses.Unit{Repository: repository, Path: path, Packages: unit.Packages})
	}
	server, err := r.server()
	if err != nil {
		return err
	}
	parts := report.Split()
	last := len(parts) - 1
	if err := server.ReportUses(ctx, parts[:last]...); err != nil {
		return err
	}
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		select {
		case written <- time.Now():
		default: // the transport has sent it again
		}
	}})
	return server.ReportUses(traced, parts[last])
}

// wait reports whether the report has left, and has not been refused.
func (d *delivery) wait() (left bool) {
	var writtenAt time.Time
	select {
	case writtenAt = <-d.written:
	default:
		select {
		case writtenAt = <-d.written:
		case err := <-d.done:
			return err == nil
		case <-time.After(time.Until(d.started.Add(sendTime))):
			return false
		}
	}
	select {
	case err := <-d.done:
		return err == nil
	case <-time.After(time.Until(writtenAt.Add(replyTime))):
		return true
	}
}
