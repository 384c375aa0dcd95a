package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tfcache/tfcache/internal/process"
)

// timeoutError ends a job that was interrupted for taking too long.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string {
	return fmt.Sprintf("it was interrupted at its time limit of %s", e.limit)
}

// withinTimeLimit runs steps, and interrupts their programs when the unit's time is up.
// Steps that succeed all the same have succeeded.
func (j *job) withinTimeLimit(ctx context.Context, steps func(context.Context) error) error {
	limit := j.target.Supervision.TimeLimit
	if limit == 0 {
		return steps(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, process.ErrTimeLimit)
	defer cancel()
	err := steps(ctx)
	if err != nil && errors.Is(context.Cause(ctx), process.ErrTimeLimit) {
		return timeoutError{limit}
	}
	return err
}
