package userfile

import (
	"fmt"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
)

const (
	maxPatternLength = 4096
	// The matcher tries every combination of a pattern's {a,b} groups on every name.
	maxAlternatives = 1024
	// A search of the disk tries every way to share a path's folders among the "**".
	maxDoubleStars = 8
)

// CheckPattern refuses a glob that could take minutes to match.
func CheckPattern(pattern string) error {
	var over limitError
	switch {
	case len(pattern) > maxPatternLength:
		over = "is longer than the limit of 4,096 bytes"
	case alternatives(pattern) > maxAlternatives:
		over = "has {a,b} groups that stand for more than the limit of 1,024 patterns"
	case strings.Count(pattern, "**") > maxDoubleStars:
		over = "has more than the limit of 8 **"
	default:
		return nil
	}
	return remedy.Add(fmt.Errorf("the pattern %.80q %w", pattern, over), "write it more simply, or as several patterns")
}

// alternatives counts the patterns that the groups expand to, up to just past the limit.
func alternatives(pattern string) int {
	// A group has the alternatives before its last comma, and those since.
	type group struct{ finished, current int }
	groups := []group{{current: 1}}
	for at := 0; at < len(pattern); at++ {
		last := len(groups) - 1
		switch top := groups[last]; {
		case pattern[at] == '\\':
			at++
		case pattern[at] == '{':
			groups = append(groups, group{current: 1})
		case pattern[at] == ',' && last > 0:
			groups[last] = group{top.finished + top.current, 1}
		case pattern[at] == '}' && last > 0:
			groups = groups[:last]
			groups[last-1].current = min(groups[last-1].current*(top.finished+top.current), maxAlternatives+1)
		}
	}
	return groups[0].current
}
