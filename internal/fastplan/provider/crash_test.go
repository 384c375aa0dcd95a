package provider

import (
	"io"
	"strings"
	"testing"
)

func TestAStackTraceIsPickedOutOfAProvidersLog(t *testing.T) {
	var log crashLog
	for _, piece := range []string{"[DEBUG] no panic: here\n" + strings.Repeat("x", 2*maxLineSize), "\npan", "ic: boom\n\n", `{"@level":"info"}` + "\n", strings.Repeat("frame\n", 500)} {
		_, _ = io.WriteString(&log, piece)
	}
	if got, want := log.stackTrace(), "panic: boom\n"+strings.Repeat("\nframe", maxTraceLines-2); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
