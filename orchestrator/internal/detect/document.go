package detect

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// document is a tfcache.hcl in the making.
type document struct {
	excluded []string // folders
	// whyExcluded and remarks are comments: the first come before exclude, and the others last.
	whyExcluded, remarks []string
	blocks               []block
}

// block holds the lines that the same units need.
type block struct {
	units  []string
	labels []string
	lines  []line
}

// keyOrder is the order of a block's lines.
var keyOrder = []string{"environments", "workspaces", "backend_config", "var_files", "vars"}

func (d *document) exclude(folders []string, why string) {
	if len(folders) > 0 {
		d.excluded, d.whyExcluded = append(d.excluded, folders...), append(d.whyExcluded, "Left out, "+why+": "+some(folders)+".")
	}
}

// some names the first few of a list.
func some(names []string) string {
	const shown = 3
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

// addBlocks writes each line once, in a block that matches the units which need it.
func (d *document) addBlocks(e *estate.Estate, recipes []*recipe) {
	var lines []line
	needing := map[[2]string][]string{}
	for _, r := range recipes {
		for _, l := range r.lines {
			id := [2]string{l.key, l.value}
			if needing[id] == nil {
				lines = append(lines, l)
			}
			needing[id] = append(needing[id], r.unit.Name)
		}
	}
	slices.SortStableFunc(lines, func(a, b line) int { return slices.Index(keyOrder, a.key) - slices.Index(keyOrder, b.key) })
	for _, l := range lines {
		units := needing[[2]string{l.key, l.value}]
		at := slices.IndexFunc(d.blocks, func(b block) bool { return slices.Equal(b.units, units) })
		if at < 0 {
			at, d.blocks = len(d.blocks), append(d.blocks, block{units: units})
		}
		d.blocks[at].lines = append(d.blocks[at].lines, l)
	}
	for i, b := range d.blocks {
		d.blocks[i].labels = labels(b.units, d.forbidden(e, recipes, b))
	}
	slices.SortStableFunc(d.blocks, func(a, b block) int { return len(b.units) - len(a.units) })
}

// forbidden returns the folders that a block must not match: those that it would
// turn into units, and the other units that it would give something.
func (d *document) forbidden(e *estate.Estate, recipes []*recipe, b block) (names []string) {
	for _, folder := range e.Folders {
		if folder.Unit == nil && !slices.ContainsFunc(d.excluded, func(excluded string) bool { return estate.Within(folder.Name, excluded) }) {
			names = append(names, folder.Name)
		}
	}
	for _, r := range recipes {
		_, wanted := slices.BinarySearch(b.units, r.unit.Name)
		if !wanted && slices.ContainsFunc(b.lines, func(l line) bool { return l.idleIn == nil || !l.idleIn(r) }) {
			names = append(names, r.unit.Name)
		}
	}
	return names
}

// addRemarks says what the units need that could not be detected.
func (d *document) addRemarks(recipes []*recipe) {
	remark := func(format string, lacks func(*recipe) []string) {
		var units, first []string
		for _, r := range recipes {
			if lacked := lacks(r); len(lacked) > 0 {
				units = append(units, r.unit.Name)
				if first == nil {
					first = lacked
				}
			}
		}
		if len(units) == 0 {
			return
		}
		where := units[0]
		if len(units) > 1 {
			where += " and " + quantity.Count(len(units)-1, "more unit")
		}
		d.remarks = append(d.remarks, "By hand, for "+where+": "+fmt.Sprintf(format, some(first)))
	}
	remark("the backend lacks settings (%s). Add them to backend_config.", func(r *recipe) []string { return r.lacksSettings })
	remark("no file sets some required variables (%s). Add var_files or vars, or set TF_VAR_ variables.", func(r *recipe) []string { return r.lacksVariables })
	remark("some files of settings are given to no environment (%s).", func(r *recipe) []string { return r.unplaced })
	remark("the configuration depends on %s, and no list of workspaces was found. Add environments, and workspaces = [unit.environment].", func(r *recipe) []string {
		if r.lacksWorkspaces {
			return []string{"its workspace"}
		}
		return nil
	})
}

func (d *document) text() []byte {
	var out bytes.Buffer
	comment := func(texts ...string) {
		for _, text := range texts {
			if text != "" {
				out.WriteString("# " + usertext.Printable(text) + "\n")
			}
		}
	}
	if len(d.excluded) > 0 {
		comment(d.whyExcluded...)
		fmt.Fprintf(&out, "exclude = %s\n\n", list(d.excluded, func(folder string) string { return quote(escape(folder)) }))
	}
	for _, b := range d.blocks {
		for _, label := range b.labels {
			for _, l := range b.lines {
				comment(l.reason)
			}
			fmt.Fprintf(&out, "unit %s {\n", quote(label))
			for _, l := range b.lines {
				fmt.Fprintf(&out, "%s = %s\n", l.key, l.value)
			}
			out.WriteString("}\n\n")
		}
	}
	comment(d.remarks...)
	text := cmp.Or(strings.TrimSpace(out.String()), "# No unit here has environments, backend files or var files, so this file only marks the estate's root.")
	return hclwrite.Format([]byte(text + "\n"))
}
