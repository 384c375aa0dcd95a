package report

import (
	"regexp"
	"sync"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// Failure is the kind of a unit's failure. It is one of these words, and so can
// go where the client's own text must not.
type Failure string

// The kinds that tfcache knows at first hand.
const (
	HookFailure Failure = "hook"
	Timeout     Failure = "timeout"
	Refused     Failure = "refused" // by a guard, such as --no-destroy
	Crash       Failure = "crash"
	OtherError  Failure = "other"
)

type failureSign struct {
	kind Failure
	sign *regexp.Regexp
}

// failureSigns tell the other kinds from the client's errors. Causes come before
// the places where they show, since a backend or a resource can fail for any of them.
var failureSigns = sync.OnceValue(func() []failureSign {
	return []failureSign{
		{Crash, regexp.MustCompile(`(?:TERRAFORM|OPENTOFU) CRASH|^panic: |^Error: (?:Plugin did not respond|The .* plugin crashed)`)},
		{"stale plan", regexp.MustCompile(`^Error: Saved plan (?:is stale|does not match)`)},
		{"check", regexp.MustCompile(`^Error: (?:(?:Resource|Module output value) p(?:re|ost)condition failed|Instance cannot be destroyed|Test assertion failed)`)},
		{"variable", regexp.MustCompile(`^Error: (?:No value for required variable|Invalid value for (?:input )?variable|Value for undeclared variable|Failed to read variables file)`)},
		{"configuration", regexp.MustCompile(`^Error: (?:Unsupported |Reference to undeclared|Missing required argument|Duplicate |Cycle: |Unclosed |Argument or block definition|Call to unknown function|Error in function call|Incorrect attribute value type|Invalid (?:reference|expression|index|function|count|for_each|resource|data source|block|character|template|operand|single-argument|multi-line))`)},
		{"credentials", regexp.MustCompile(`(?i)no valid credential|could not find default credentials|ExpiredToken|InvalidClientTokenId|InvalidAccessKeyId|SignatureDoesNotMatch|Access ?Denied|AuthorizationFailed|\bUnauthori[sz]ed|\bForbidden\b|authentication failed|requires auth|invalid auth|(?:status|response) ?code[:=]? ?40[13]\b`)},
		{"network", regexp.MustCompile(`(?i)dial tcp|no such host|connection (?:refused|reset)|TLS handshake|i/o timeout|Client\.Timeout|Bad Gateway|Service Unavailable|Gateway Time-?out|too ?many ?requests|Throttling|(?:status|response) ?code[:=]? ?(?:429|50[234])\b`)},
		{"state lock", regexp.MustCompile(`(?i)Error (?:acquiring|releasing) the state lock|Error locking state|already locked`)},
		{"remote state", regexp.MustCompile(`Unable to (?:find|read) remote state`)},
		{"installation", regexp.MustCompile(`(?i)^Error: .{0,40}(?:provider packages|install provider|download module|module not (?:found|installed)|dependency lock file|required plugins|Unreadable module|Unresolvable module)`)},
		{"backend", regexp.MustCompile(`(?i)^Error:? .{0,60}(?:backend|(?:loading|load|refreshing|save|saving|persist) state|state migration|existing workspaces)`)},
		{"provisioner", regexp.MustCompile(`^Error: \S+ provisioner error`)},
		{"resource", regexp.MustCompile(` with \S+\.\S+, on `)},
		{"configuration", regexp.MustCompile(` on \S+ line \d+`)},
	}
})

// FailureIn returns the kind of the first error that has a known one.
func FailureIn(diagnostics []transcript.Diagnostic) Failure {
	for _, err := range transcript.Errors(diagnostics) {
		text := err.Unwrapped()
		for _, known := range failureSigns() {
			if known.sign.MatchString(text) {
				return known.kind
			}
		}
	}
	return OtherError
}
