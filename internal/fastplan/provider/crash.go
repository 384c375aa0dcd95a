package provider

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
)

const (
	// maxTraceLines is how much of a stack trace the clients print.
	maxTraceLines = 101
	// maxLineSize cuts a log line, which can be as large as a cloud's reply.
	maxLineSize = 64 << 10
)

// crashLog takes a provider's standard error, which is mostly log lines that
// nobody reads, and keeps the lines from the start of a Go panic.
type crashLog struct {
	line  []byte // the one that is not finished yet
	trace []string
}

func (c *crashLog) Write(output []byte) (int, error) {
	for piece := range bytes.Lines(output) {
		text, finished := bytes.CutSuffix(piece, []byte("\n"))
		c.line = append(c.line, text[:min(len(text), maxLineSize-len(c.line))]...)
		if !finished {
			break
		}
		panicking := c.trace != nil || bytes.HasPrefix(c.line, []byte("panic: ")) || bytes.HasPrefix(c.line, []byte("fatal error: "))
		isLogEntry := bytes.HasPrefix(c.line, []byte(`{"@`))
		if panicking && !isLogEntry && len(c.trace) < maxTraceLines {
			c.trace = append(c.trace, string(c.line))
		}
		c.line = c.line[:0]
	}
	return len(output), nil
}

func (c *crashLog) stackTrace() string { return strings.Join(c.trace, "\n") }

// CrashReport is what a client prints for a provider that it started itself.
// Users and their tools look for these very words.
func CrashReport(executable, stackTrace string) string {
	return fmt.Sprintf("\nStack trace from the %[1]s plugin:\n\n%[2]s\n\nError: The %[1]s plugin crashed!\n\n"+
		"This is always indicative of a bug within the plugin. It would be immensely\n"+
		"helpful if you could report the crash with the plugin's maintainers so that it\n"+
		"can be fixed. The output above should help diagnose the issue.\n\n", filepath.Base(executable), stackTrace)
}
