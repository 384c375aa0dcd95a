package retry

import (
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

func errorsIn(output string) []transcript.Diagnostic {
	var reader transcript.Reader
	_, _ = reader.Write([]byte(output))
	return reader.Diagnostics()
}

func TestTheDefaultsCoverOnlyFaultsThatPass(t *testing.T) {
	for output, want := range map[string]string{
		"Error: Error loading state: failed to lock state in Postgres: Already locked for\nworkspace creation: default": "postgres",
		"Error: reading S3 Bucket\n\nhttps response error StatusCode: 503, RequestID: 1":                                "network",
		"Error: Failed to get existing workspaces\n\nnet/http: TLS\nhandshake timeout":                                  "network",
		"Error: listing roles\n\napi error Throttling: Rate exceeded":                                                   "throttling",
		"Error: Failed to install provider\n\n503 Service Unavailable":                                                  "",
		"Error: Invalid reference\n\n  on main.tf line 503:":                                                            "",
		"Error: Error acquiring the state lock":                                                                         "",
		"Error: AccessDenied\n\nStatusCode: 403":                                                                        "",
	} {
		if rule, _ := Rules(nil).Match(errorsIn(output), 1); rule.Name != want {
			t.Errorf("%q matched %q, want %q", output, rule.Name, want)
		}
	}
}

func TestARuleTakesThePlaceOfTheDefaultOfItsName(t *testing.T) {
	reset := errorsIn("Error: connection reset by peer")
	network, _ := Rules(nil).Named("network")
	for attempts, want := range map[int]bool{1: false, 4: false, 5: true} {
		network.Attempts = attempts
		if _, found := Rules(nil).With(network).Match(reset, min(attempts, 4)); found != want {
			t.Errorf("with %d attempts: %v", attempts, found)
		}
	}
}

func TestNothingThatMayHaveChangedStateIsRepeatable(t *testing.T) {
	const passing, locked = "Error: timeout", "Error: Error acquiring the state lock"
	for _, c := range []struct {
		line, errors      string
		onlyPlanned, want bool
	}{
		{"plan", passing, false, true},
		{"init", passing, false, true},
		{"init -force-copy", passing, false, false},
		{"apply", passing, true, true},
		{"apply", passing, false, false},
		{"destroy", locked, false, false},
		{"apply file", passing + "\nError: Failed to persist state to backend", true, false},
		{"apply -concise file", passing, true, false},
		{"apply -concise file", locked, true, true},
		{"state rm a.b", passing, true, false},
		{"state rm a.b", locked, true, true},
		{"state push -", locked, true, false},
		{"test", passing, true, false},
	} {
		args, _ := client.ParseArgs(strings.Fields(c.line), nil)
		if got := (Attempt{args, errorsIn(c.errors), c.onlyPlanned}).Repeatable(); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}
