package process

import (
	"os"
	"sync"
	"syscall"
	"testing"
)

func TestAKillAsksAShelteredProgramToStopOnlyIfNothingHas(t *testing.T) {
	for name, before := range map[string]func(*Group, *child){
		"never asked": nil,
		"asked by us": func(g *Group, _ *child) { g.forward(syscall.SIGTERM, true) },
		"asked as a group": func(g *Group, c *child) {
			_ = c.process.Signal(syscall.SIGTERM)
			_ = g.witness.cmd.Process.Signal(syscall.SIGTERM)
			g.forward(syscall.SIGTERM, true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			group, program := NewGroup(1), play("child")
			group.witness = newWitness()
			defer func() { group.witness.close() }()
			hangUp, expect := converse(t, program)
			var running sync.WaitGroup
			running.Go(func() { _, _ = group.RunSheltered(t.Context(), program) })
			defer running.Wait()
			defer hangUp()
			expect("ready")
			var c *child
			group.mu.Lock()
			for c = range group.children {
				break
			}
			group.mu.Unlock()

			if before != nil {
				before(group, c)
				expect("terminated")
			}
			_ = c.shelter.stdin.Close() // as this process's death would
			_, _ = c.shelter.shell.Process.Wait()
			if before == nil {
				expect("terminated")
			}
			_ = c.process.Signal(os.Interrupt) // a signal too many would be read in place of this
			expect("interrupt")
		})
	}
}
