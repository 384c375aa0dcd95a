package holdback

import (
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// screen is what the user sees.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(text)
}

func (s *screen) want(t *testing.T, text string) {
	t.Helper()
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.text.String() != text {
		t.Errorf("the screen has %q, want %q", s.text.String(), text)
	}
}

func begin(t *testing.T, output *Output, texts ...string) *Run {
	run, err := output.Begin()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(run.Close)
	for _, text := range texts {
		_, _ = io.WriteString(run.Stdout, text)
	}
	return run
}

func TestTwoRunsShowProgressOnceAndOneResult(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const first, second = "\x1b[1mdata.a.b: Read complete after 1s\x1b[0m\n", "a.c: Refreshing state... [id=c]\n"
		var seen screen
		output := New(&seen, nil, t.TempDir())
		run := begin(t, output, first[:9], first[9:], "\nError: false\n")
		seen.want(t, first)
		run.Mute()
		run.Close()

		run = begin(t, output, second, strings.Replace(first, "1s", "2s", 1), "\nNo changes.")
		seen.want(t, first+second)
		if run.End() != nil || run.Release() != nil {
			t.Error("the run did not end well")
		}
		seen.want(t, first+second+"\nNo changes.")
	})
}

func TestARequestIsNotHeldForLongButAResultIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen screen
		run := begin(t, New(&seen, nil, t.TempDir()), "Enter your code: ")
		seen.want(t, "")
		time.Sleep(longestHold)
		seen.want(t, "Enter your code: ")
		_, _ = io.WriteString(run.Stdout, "\nError: perhaps false\n\nIts detail.\n")
		time.Sleep(10 * longestHold)
		seen.want(t, "Enter your code: ")
		run.Mute()
		run.PassThrough()
		seen.want(t, "Enter your code: \nError: perhaps false\n\nIts detail.\n")
	})
}

func TestWhatCountsAsProgress(t *testing.T) {
	for line, want := range map[string]bool{
		`module.a["b: c"].d.e[0]: Refreshing state... [id=1]`:                    true,
		"data.a.b: Still reading... [10s elapsed]":                               true,
		`{"@message":"Terraform 1.15.5","type":"version"}`:                       true,
		`{"@message":"a.b: Refresh complete [id=1]","type":"refresh_complete"}`:  true,
		`{"@message":"a.b: Plan to create","type":"planned_change"}`:             false,
		`{"@message":"Error: a.b: Reading... went wrong","type":"diagnostic"}`:   false,
		`      + text = "a.b: Reading..."`:                                       false,
		`{"format_version":"1.2","variables":{"a":{"value":"a.b: Reading..."}}}`: false,
	} {
		if _, got := progress([]byte(line + "\n")); got != want {
			t.Errorf("%s is progress: %v, want %v", line, got, want)
		}
	}
}
