package detect

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	// generalised is how many of a name's last segments may become globs.
	generalised = 4
	// These keep a label within what tfcache.hcl takes.
	maxAlternatives, maxLabel = 500, 3000
)

var special = regexp.MustCompile(`[*?[\]{}\\,]`)

// escape makes a pattern that matches only name, also inside braces.
func escape(name string) string { return special.ReplaceAllString(name, `\$0`) }

// globsOf returns the patterns that match a name by having, for some of its
// segments, "*" or the segment's first word and "*".
func globsOf(name string) []string {
	if name == "." {
		return []string{name}
	}
	globs, segments := []string{""}, strings.Split(name, "/")
	for i, segment := range segments {
		forms := []string{escape(segment)}
		if words := strings.FieldsFunc(segment, isSeparator); i >= len(segments)-generalised && len(words) > 0 && strings.HasPrefix(segment, words[0]) {
			forms = append(forms, "*", escape(words[0])+"*")
		}
		var longer []string
		for _, glob := range globs {
			for _, form := range forms {
				longer = append(longer, path.Join(glob, form))
			}
		}
		globs = longer
	}
	return globs
}

// labels returns few patterns that match all the wanted folders, and none of the forbidden.
func labels(wanted, forbidden []string) []string {
	covers := map[string][]string{}
	for _, name := range wanted {
		for _, glob := range globsOf(name) {
			covers[glob] = append(covers[glob], name)
		}
	}
	// The widest come first, and of equals the one with the fewest stars, and then the shortest.
	globs := slices.SortedFunc(maps.Keys(covers), func(a, b string) int {
		return cmp.Or(len(covers[b])-len(covers[a]), strings.Count(a, "*")-strings.Count(b, "*"), len(a)-len(b), strings.Compare(a, b))
	})
	var chosen []string
	covered := map[string]bool{}
	for _, glob := range globs {
		adds := slices.ContainsFunc(covers[glob], func(name string) bool { return !covered[name] })
		if adds && !slices.ContainsFunc(forbidden, func(name string) bool { return doublestar.MatchUnvalidated(glob, name) && name != "." }) {
			chosen = append(chosen, glob)
			for _, name := range covers[glob] {
				covered[name] = true
			}
		}
	}
	slices.Sort(chosen)
	return joinPatterns(chosen)
}

// joinPatterns puts sorted patterns together in braces. The root has no name that braces could hold.
func joinPatterns(patterns []string) (joined []string) {
	if at := slices.Index(patterns, "."); at >= 0 {
		joined, patterns = []string{"."}, slices.Delete(slices.Clone(patterns), at, at+1)
	}
	for len(patterns) > 0 {
		n, length := 1, len(patterns[0])
		for ; n < min(len(patterns), maxAlternatives) && length+len(patterns[n]) < maxLabel; n++ {
			length += len(patterns[n]) + 1
		}
		joined, patterns = append(joined, braces(patterns[:n])), patterns[n:]
	}
	return joined
}

// braces writes the folders that sorted patterns all start with only once.
func braces(patterns []string) string {
	first, last := patterns[0], patterns[len(patterns)-1]
	if len(patterns) == 1 {
		return first
	}
	shared := 0
	for i := 0; i < min(len(first), len(last)) && first[i] == last[i]; i++ {
		if first[i] == '/' {
			shared = i + 1
		}
	}
	ends := make([]string, len(patterns))
	for i, pattern := range patterns {
		ends[i] = pattern[shared:]
	}
	return first[:shared] + "{" + strings.Join(ends, ",") + "}"
}
