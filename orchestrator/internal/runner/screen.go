package runner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tfcache/tfcache/internal/spool"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// screen shows a run: its status line, each job's output and end, and the summary.
type screen struct {
	options  Options
	out, err *console.Stream
	command  command
	jobs     jobList
	// raw is set if the one job's programs write straight to the streams, as they would without tfcache.
	raw        bool
	spool      *spool.File
	logs       string // the folder for the jobs' logs, or empty
	stopStatus func()

	mu     sync.Mutex
	active []*job
	ended  map[*job]bool
	shown  int // how many jobs' whole output has been printed
}

func newScreen(o Options, c command, jobs jobList) *screen {
	s := &screen{options: o, out: o.Console.Out, err: o.Console.Err, command: c, jobs: jobs, spool: spool.NewFile(o.State.Scratch), ended: map[*job]bool{}}
	// A pipeline's log must not change its form on the day when only one unit of many is chosen.
	inPipeline := o.Env.Get("CI") != "" || o.ByChanges && !console.IsTerminal(o.Stdin)
	oneOfMany := inPipeline && len(o.Estate.Targets()) > 1 && c.isRoutine() && c.display() != whole
	s.raw = jobs.alone() && !oneOfMany
	return s
}

// start draws the status line, and announces an interrupt, until stop is called.
func (s *screen) start(ctx context.Context) (stop func()) {
	s.stopStatus = s.options.Console.Animate(s.status)
	stopWatching := context.AfterFunc(ctx, func() {
		if !s.raw {
			s.err.Print("Interrupted: waiting for the running clients to release their state locks.\nA second interrupt is passed on to them, and may lose state.")
		}
	})
	return func() {
		stopWatching()
		s.stopStatus()
	}
}

func (s *screen) begin(j *job) {
	j.out = s.newOutput(j)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = append(s.active, j)
}

// finish shows a job that has ended or was skipped, and lets go of its output.
func (s *screen) finish(j *job) {
	if j.out != nil {
		j.out.close()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = slices.DeleteFunc(s.active, func(other *job) bool { return other == j })
	s.ended[j] = true
	switch display := s.command.display(); {
	case s.raw:
		return
	case display == whole:
		for ; s.shown < len(s.jobs) && s.ended[s.jobs[s.shown]]; s.shown++ {
			s.showWhole(s.jobs[s.shown])
		}
		return
	case display == blocks && j.out != nil:
		s.out.CopyMarked(j.result.Name, j.out.stdout.all())
		s.err.CopyMarked(j.result.Name, j.out.stderr.all())
	}
	j.out = nil
	if !s.options.Console.Live {
		s.err.Print(j.result.EndLine(len(s.ended), len(s.jobs)))
	}
}

// showWhole keeps the unit's name off standard output where a program reads that.
func (s *screen) showWhole(j *job) {
	if j.out == nil {
		return
	}
	headings := s.out
	if j.command.Bool("json") || j.command.Bool("raw") || j.command.Sub == "pull" || j.command.is("graph") {
		headings = s.err
	}
	headings.Print("\x1b[1m==> " + usertext.Printable(j.result.Name) + " <==\x1b[0m")
	s.out.Copy(j.out.stdout.all())
	s.err.CopyMarked(j.result.Name, j.out.stderr.all())
	j.out = nil
}

// status is the terminal's live line. A raw screen has one only while it downloads.
func (s *screen) status() string {
	downloading := s.options.Downloading()
	if s.raw {
		return downloading
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var names []string
	for _, j := range s.active {
		names = append(names, usertext.Printable(j.result.Name))
	}
	parts := []string{fmt.Sprintf("%s %d/%d", s.command.Name(), len(s.ended), len(s.jobs)), downloading, strings.Join(names, ", ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " | ")
}

// conclude prints what comes after the last unit. A raw screen gets a summary
// only when tfcache has something of its own to tell.
func (s *screen) conclude(summary report.Run) {
	if s.raw {
		if s.jobs.anyEnded(report.Waiting, report.HeldBack) || s.jobs[0].result.Provisional {
			s.err.Print(summary.UnitLines(s.err.Width()))
		} else if !s.command.is("init") && summary.Traffic.Downloads == 0 {
			return
		}
		s.err.Print(summary.Closing(s.err.Width()))
		return
	}
	table := s.err
	if s.command.display() == review {
		table = s.out
		for _, result := range summary.Results {
			if result.Diff != nil {
				s.out.Print("\n")
				s.out.CopyMarked(result.Name, result.Diff)
			}
		}
		s.err.Print(summary.Problems())
	}
	if lines := summary.UnitLines(table.Width()); lines != "" {
		table.Print("\n" + lines)
	}
	s.err.Print("\n" + summary.Closing(s.err.Width()))
}
