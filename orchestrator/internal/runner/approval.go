package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
)

// approval asks the user before an apply, where the client will not.
type approval struct {
	stdin       io.Reader
	prompt      *console.Stream
	env         client.Env
	givenForAll bool // the user has said yes to all units at once
}

// askForAll asks once before many units are applied or destroyed.
func (a *approval) askForAll(ctx context.Context, c command, jobs jobList, destroy, replan bool) error {
	if jobs.alone() || !c.applies() || !slices.ContainsFunc(jobs, func(j *job) bool { return !j.command.Bool("auto-approve") }) {
		return nil
	}
	var names []string
	for _, j := range jobs {
		if state := j.given.State; state == "" || state == plans.Ready || replan && state != plans.Applied {
			names = append(names, usertext.Printable(j.target.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	verb, manner := "apply", "with -auto-approve, so no plan is shown first"
	if jobs[0].given.file != "" {
		manner = "from their saved plans"
	}
	if replan {
		manner = "from their saved plans, or from new ones that change no more than those"
	}
	if destroy {
		verb = "DESTROY"
	}
	err := a.ask(ctx, c,
		fmt.Sprintf("This will %s these units, %s:\n  %s", verb, manner, strings.Join(names, "\n  ")),
		fmt.Sprintf("%s of %d units", c.Command, len(jobs)))
	a.givenForAll = err == nil
	return err
}

func (a *approval) canAsk(c command, what string) error {
	if !console.IsTerminal(a.stdin) {
		return remedy.Add(fmt.Errorf("%s needs approval, and there is no terminal to ask on", what), "add -auto-approve")
	}
	if input, err := strconv.ParseBool(a.env.Get("TF_INPUT")); c.Off("input") || err == nil && !input {
		return remedy.Add(fmt.Errorf("%s needs approval, and input is turned off", what), "add -auto-approve")
	}
	return nil
}

func (a *approval) ask(ctx context.Context, c command, text, what string) error {
	if err := a.canAsk(c, what); err != nil {
		return err
	}
	a.prompt.Print(text)
	// The terminal's echo of the answer ends this line.
	fmt.Fprint(a.prompt.Direct, `Only "yes" goes on. Enter a value: `)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		if line != "yes" {
			return errors.New("cancelled; nothing was changed")
		}
		return nil
	case <-ctx.Done():
		fmt.Fprintln(a.prompt.Direct)
		return process.ErrInterrupted
	}
}
