package report

import (
	"cmp"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/usertext"
)

const (
	// CommentSize keeps a report below the 65,536 characters of a GitHub comment.
	CommentSize = 60_000
	// listedAddresses is how many resources of each kind a row names.
	listedAddresses = 10
	// shortestDiff is the least room in which a part of a diff is worth showing.
	shortestDiff = 800
)

// Markdown is the report for a pull request's comment. The table has its room
// first, and the diffs share what is left.
func (r Run) Markdown() string {
	// What went wrong or destroys comes first, so that a cut never hides it.
	var urgent, rest []*Result
	for _, u := range r.Results {
		if u.Outcome == Failed || u.Changes != nil && u.Changes.Destroy > 0 {
			urgent = append(urgent, u)
		} else if u.needsAttention() || len(u.Providers) > 0 {
			rest = append(rest, u)
		}
	}
	units := slices.Concat(urgent, rest)
	text := "### " + markdownText(r.headline()) + "\n" + removedList(r.Removed, CommentSize/4)
	text += table(units, CommentSize-len(text))
	return text + foldedDiffs(units, CommentSize-len(text))
}

func removedList(removed []Removed, room int) string {
	var items []string
	for _, unit := range removed {
		item := "- " + markdownCode(unit.Name)
		if unit.Destroy != "" {
			item += ", which this destroys: " + markdownCode(unit.Destroy)
		}
		items = append(items, item+"\n")
	}
	return fitLines("\n**Removed from the repository, with their resources still in place:**\n\n", items, room)
}

// table leaves out the names of created and updated resources before it leaves out a unit.
func table(units []*Result, room int) string {
	const heading = "\n| Unit | Add | Change | Destroy | Notes |\n|---|--:|--:|--:|---|\n"
	rows := make([]string, len(units))
	for _, built := range []int{listedAddresses, 2, 0} {
		size := len(heading)
		for i, u := range units {
			rows[i] = row(u, built)
			size += len(rows[i])
		}
		if size <= room {
			break
		}
	}
	return fitLines(heading, rows, room)
}

func row(u *Result, built int) string {
	numbers := " | | "
	if c := u.Changes; c != nil {
		numbers = fmt.Sprintf("%d | %d | %d", c.Add, c.Change, c.Destroy)
	}
	safe := *u
	safe.Reason = markdownText(u.Reason)
	if u.Failure != "" {
		safe.Reason += " (" + string(u.Failure) + ")"
	}
	notes := safe.notes(listedAddresses, markdownCell)
	if u.changed() && built > 0 {
		notes = slices.Concat(notes, listNote("creates", u.Changes.Creates, built, markdownCell), listNote("updates", u.Changes.Updates, built, markdownCell))
	}
	for _, move := range u.Providers {
		notes = append(notes, fmt.Sprintf("moves %s from %s to %s", markdownCell(move.Provider), markdownText(move.From), markdownText(move.To)))
	}
	return fmt.Sprintf("| %s | %s | %s |\n", markdownCell(u.Name), numbers, strings.Join(notes, "; "))
}

// fitLines gives a heading and as many lines as there is room for, or nothing if there are no lines.
func fitLines(heading string, lines []string, room int) string {
	if len(lines) == 0 {
		return ""
	}
	var text strings.Builder
	text.WriteString(heading)
	for i, line := range lines {
		if text.Len()+len(line) > room {
			fmt.Fprintf(&text, "\n%d more did not fit.\n", len(lines)-i)
			break
		}
		text.WriteString(line)
	}
	return text.String()
}

// foldedDiffs gives each unit an equal share of the room, and passes on what a short diff does not need.
func foldedDiffs(units []*Result, room int) string {
	units = slices.DeleteFunc(slices.Clone(units), func(u *Result) bool { return u.Excerpt == "" })
	folded := map[*Result]string{}
	shown, needed := 0, 0
	for _, u := range units {
		folded[u] = foldedDiff(u, u.Excerpt)
		if needed += min(len(folded[u]), shortestDiff+len(foldedDiff(u, ""))); needed > room {
			break
		}
		shown++
	}
	shortestFirst := slices.SortedStableFunc(slices.Values(units[:shown]), func(a, b *Result) int { return cmp.Compare(len(folded[a]), len(folded[b])) })
	for i, u := range shortestFirst {
		if share := room / (shown - i); len(folded[u]) > share {
			folded[u] = cutDiff(u, share)
		}
		room -= len(folded[u])
	}
	var text strings.Builder
	for _, u := range units[:shown] {
		text.WriteString(folded[u])
	}
	if left := len(units) - shown; left > 0 {
		fmt.Fprintf(&text, "\nThe diffs of %s did not fit; see the run's output.\n", quantity.Count(left, "unit"))
	}
	return text.String()
}

// cutDiff folds as many whole lines as there is room for.
func cutDiff(u *Result, room int) string {
	const rest = "… the rest did not fit; see the run's output"
	frame := len(foldedDiff(u, u.Excerpt)) - len(u.Excerpt)
	kept := u.Excerpt[:max(0, room-frame-len(rest))]
	return foldedDiff(u, kept[:strings.LastIndexByte(kept, '\n')+1]+rest)
}

func foldedDiff(u *Result, diff string) string {
	fence := fenceFor(diff, 3)
	title := strings.TrimSpace("<code>" + html.EscapeString(usertext.Printable(u.Name)) + "</code> " + changeCounts(u.Changes))
	return fmt.Sprintf("\n<details><summary>%s</summary>\n\n%stext\n%s\n%s\n\n</details>\n", title, fence, diff, fence)
}

var backticks = regexp.MustCompile("`+")

// fenceFor returns a run of backticks that text cannot close.
func fenceFor(text string, least int) string {
	for _, run := range backticks.FindAllStringIndex(text, -1) {
		least = max(least, run[1]-run[0]+1)
	}
	return strings.Repeat("`", least)
}

// markdownCode shows one line of text literally.
func markdownCode(text string) string {
	text = usertext.Printable(text)
	fence := fenceFor(text, 1)
	if fence != "`" {
		text = " " + text + " "
	}
	return fence + text + fence
}

// markdownCell is markdownCode in a table's cell.
func markdownCell(text string) string { return strings.ReplaceAll(markdownCode(text), "|", `\|`) }

var markdownSyntax = regexp.MustCompile("[\\\\`*_[\\]<>|~&#$!]")

// markdownText keeps text from becoming markup, HTML or a mention.
func markdownText(text string) string {
	return strings.ReplaceAll(markdownSyntax.ReplaceAllString(usertext.Printable(text), `\$0`), "@", "@<!-- -->")
}
