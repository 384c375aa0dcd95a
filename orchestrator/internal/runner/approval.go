package runner

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
)

// confirmAll asks once before many units are applied or destroyed.
func (r *run) confirmAll(ctx context.Context) error {
	if r.alone || !r.command.applies() || !slices.ContainsFunc(r.jobs, func(j *job) bool { return !j.command.Bool("auto-approve") }) {
		return nil
	}
	var names []string
	for _, j := range r.jobs {
		if state := j.given.State; state == "" || state == plans.Ready {
			names = append(names, usertext.Printable(j.target.Name))
		}
	}
	if len(names) == 0 {
		return nil
	}
	verb, manner := "apply", "with -auto-approve, so no plan is shown first"
	if r.jobs[0].given.file != "" {
		manner = "from their saved plans"
	}
	if r.destroy {
		verb = "DESTROY"
	}
	err := r.confirm(ctx, r.command,
		fmt.Sprintf("This will %s these units, %s:\n  %s", verb, manner, strings.Join(names, "\n  ")),
		fmt.Sprintf("%s of %d units", r.command.Command, len(r.jobs)))
	r.approved = err == nil
	return err
}

func (r *run) canAsk(c command, what string) error {
	if !console.IsTerminal(r.Stdin) {
		return fmt.Errorf("%s needs approval, and there is no terminal to ask on; add -auto-approve", what)
	}
	if input, err := strconv.ParseBool(r.Env.Get("TF_INPUT")); c.Off("input") || err == nil && !input {
		return fmt.Errorf("%s needs approval, and input is turned off; add -auto-approve", what)
	}
	return nil
}

func (r *run) confirm(ctx context.Context, c command, text, what string) error {
	if err := r.canAsk(c, what); err != nil {
		return err
	}
	r.Console.Err.Print(text)
	// The terminal's echo of the answer ends this line.
	fmt.Fprint(r.Console.Err.Direct, `Only "yes" goes on. Enter a value: `)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(r.Stdin).ReadString('\n')
		answer <- strings.TrimSpace(line)
	}()
	select {
	case line := <-answer:
		if line != "yes" {
			return errors.New("cancelled; nothing was changed")
		}
		return nil
	case <-ctx.Done():
		fmt.Fprintln(r.Console.Err.Direct)
		return process.ErrInterrupted
	}
}
