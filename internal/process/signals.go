package process

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// Listen makes the group answer SIGINT and SIGTERM until stop is called. The
// first one cancels the returned context, and nothing new starts after it.
//
// Meanwhile a closed pipe is a write error and does not end this process: in
// "tfcache run | tee log", Ctrl-C ends tee while clients still hold locks.
func (g *Group) Listen(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	signals, pipes := make(chan os.Signal, 4), make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	signal.Notify(pipes, syscall.SIGPIPE)
	g.mu.Lock()
	g.witness = newWitness()
	g.mu.Unlock()

	var listener sync.WaitGroup
	listener.Go(func() {
		first := true
		for sig := range signals {
			g.mu.Lock()
			g.interrupted = true
			g.mu.Unlock()
			cancel()
			time.Sleep(echoWindow)
			for len(signals) > 0 {
				<-signals
			}
			g.forward(sig, first)
			first = false
		}
	})
	return ctx, sync.OnceFunc(func() {
		signal.Stop(signals)
		signal.Stop(pipes)
		close(signals)
		listener.Wait()
		cancel()
		g.mu.Lock()
		defer g.mu.Unlock()
		g.witness.close()
		g.witness = nil
	})
}

// forward gives sig to the children, unless it was sent to the whole process group.
func (g *Group) forward(sig os.Signal, first bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.witness.sentToGroup(sig) {
		for c := range g.children {
			c.markInterrupted()
		}
		g.witness.close()
		g.witness = newWitness()
		return
	}
	for c := range g.children {
		if !first || !c.interrupted {
			c.signal(sig)
		}
	}
}
