package transcript

import (
	"io"
	"regexp"
	"strings"

	"github.com/tfcache/tfcache/internal/redact"
)

var (
	nextStep   = regexp.MustCompile(`^(?:Saved the plan to|Note: You didn't use the -out)`)
	diffStart  = regexp.MustCompile(`^(?:  # |Changes to Outputs:$|Note: Objects have changed outside)`)
	diagnostic = regexp.MustCompile(`^(?:╷|Error: |Warning: |Warnings:)`)
)

// Diff is a plan's output without the progress lines before it and the advice
// after it, which is for a client that is run by hand. It is nil if nothing is left.
func Diff(stdout *io.SectionReader) *io.SectionReader {
	var offset, start, end, endBeforeRule int64
	afterRule := false
	for piece, starts := range Pieces(io.NewSectionReader(stdout, 0, stdout.Size())) {
		offset += int64(len(piece))
		line := plainLine(piece)
		if end == 0 && starts && (line == "" || progress.MatchString(line)) {
			start = offset
			continue
		}
		if starts && line == "" {
			continue
		}
		if afterRule && nextStep.MatchString(line) {
			end = endBeforeRule
			break
		}
		afterRule, endBeforeRule, end = starts && strings.HasPrefix(line, "─"), end, offset
	}
	if end <= start {
		return nil
	}
	return io.NewSectionReader(stdout, start, end-start)
}

// Excerpt returns the planned changes alone, from the output of a plan, an apply
// or a show, to be published. It has no colour, no secret, and no warning, since
// one may quote a value. It ends with the first line that takes it past limit bytes.
func Excerpt(stdout io.Reader, secrets *redact.Secrets, limit int) string {
	const longestShown = 2000
	var excerpt strings.Builder
	summed := false
	for piece, starts := range Pieces(stdout) {
		line := plainLine(piece)
		if !starts || excerpt.Len() == 0 && !diffStart.MatchString(line) {
			continue
		}
		sums := strings.HasPrefix(line, "Plan: ") || line == "Changes to Outputs:"
		if excerpt.Len() > limit || diagnostic.MatchString(line) || summed && !sums && line != "" && line[0] != ' ' {
			break
		}
		summed = summed || sums
		if !strings.HasSuffix(piece, "\n") && len(piece) > pieceSize/2 {
			line, _, _ = strings.Cut(line, `"`) // the piece may end in the middle of a secret
			line += "…"
		}
		if line = secrets.Hide(line); len(line) > longestShown {
			line = strings.ToValidUTF8(line[:longestShown], "") + "…"
		}
		excerpt.WriteString(line + "\n")
	}
	return strings.TrimRight(excerpt.String(), "\n")
}
