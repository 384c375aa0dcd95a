// Package remedy lets an error say what the user can do about it, in a way that
// code can tell apart from what went wrong.
package remedy

import (
	"errors"
	"strings"
)

// Error is a failure and its remedy. It reads "cause; remedy".
type Error struct {
	Cause  error
	Remedy string
}

func (e *Error) Error() string { return e.Cause.Error() + "; " + e.Remedy }

func (e *Error) Unwrap() error { return e.Cause }

// Add returns an [*Error]. The remedy is an imperative, such as "check the file".
func Add(cause error, remedy string) error { return &Error{cause, remedy} }

// Split returns err's message without its outermost remedy, and that remedy or "".
func Split(err error) (problem, remedy string) {
	found, ok := errors.AsType[*Error](err)
	if !ok {
		return err.Error(), ""
	}
	// What wraps it adds context, such as a file's name, which belongs to the problem.
	return strings.Replace(err.Error(), found.Error(), found.Cause.Error(), 1), found.Remedy
}
