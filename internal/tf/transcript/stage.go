package transcript

import (
	"regexp"
	"strings"
)

var (
	progress = regexp.MustCompile(`^\S.*: (?:Refreshing state|Preparing import|Reading|Still reading)\.\.\.|^\S.*: Read complete after |^(?:Acquiring|Releasing) state lock`)
	// An ephemeral resource is opened and closed in a plan too.
	ephemeral  = regexp.MustCompile(`^(?:module\.\S+\.)?ephemeral\.\S.*: (?:Still )?(?i:open|renew|clos)`)
	planFailed = regexp.MustCompile(`^(?:Planning failed\. |(?:Terraform|OpenTofu) planned the following actions, but then encountered a)`)
)

// stageReader tells how far an apply came. Any line that a plan in progress does
// not print counts as the apply itself, so a later client's words are safe.
type stageReader struct {
	pastPlanning bool
	// planFailed is set if the client has said so. It then prints what it had planned, and applies none of it.
	planFailed bool
}

func (s *stageReader) addLine(line string, inDiagnostic bool) {
	if line == "" || line[0] == ' ' && s.pastPlanning {
		return
	}
	// A diagnostic with no frame has no end either, so a line of the apply may seem to be in one.
	inDiagnostic = inDiagnostic && !strings.Contains(line, "...") && !strings.HasPrefix(line, "Plan: ")
	s.planFailed = s.planFailed || planFailed.MatchString(line)
	s.pastPlanning = s.pastPlanning || !inDiagnostic && !progress.MatchString(line) && !ephemeral.MatchString(line)
}

func (s *stageReader) addEvent(e event) {
	switch {
	case e.Type == "version", e.Type == "diagnostic", strings.HasPrefix(e.Type, "refresh_"), strings.HasPrefix(e.Type, "state_lock_"):
	case strings.HasPrefix(e.Type, "apply_") && e.Hook.Action == "read": // a data source
	default:
		s.pastPlanning = true
	}
}

func (s *stageReader) onlyPlanned() bool { return !s.pastPlanning || s.planFailed }
