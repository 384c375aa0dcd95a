package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
)

// isConfiguration reports whether either client loads a file as part of a module, or the file decides which modules it loads.
func isConfiguration(file string) bool {
	return tfconfig.Dialect{OpenTofu: true}.IsConfigFile(filepath.Base(file)) || filepath.Base(file) == modulelock.Name
}

// configFiles lists those that the client loads from a target's folders unasked.
func configFiles(target *estate.Target, inputs estate.Inputs) (files []string) {
	for _, dir := range inputs.Modules {
		entries, _ := os.ReadDir(dir) // a folder that is gone has none
		for _, entry := range entries {
			if isConfiguration(entry.Name()) || dir == target.Unit.Dir && tfconfig.IsAutomaticVarFile(entry.Name()) {
				files = append(files, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return files
}

// inputFiles lists all that a target's plan is known to read.
func inputFiles(e *estate.Estate, target *estate.Target) []string {
	inputs := e.Inputs(target)
	files := slices.Concat(configFiles(target, inputs), inputs.Given)
	for _, path := range inputs.Paths {
		switch {
		case path.Mentioned:
		case path.Pattern == "":
			files = append(files, path.Name)
		default:
			matches, _ := doublestar.Glob(os.DirFS(path.Name), path.Pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow()) // the client reports a bad pattern
			for _, match := range matches {
				files = append(files, filepath.Join(path.Name, filepath.FromSlash(match)))
			}
		}
	}
	return files
}

// inputDigests covers those of the files that can be read, and the vars that tfcache.hcl gives the target.
// For an encrypted plan it covers only the configuration, since any other file may hold nothing but a secret.
func inputDigests(e *estate.Estate, target *estate.Target, files []string, key plans.Key) plans.Digests {
	digests := plans.Digests{}
	for _, file := range files {
		if key.Encrypted && !isConfiguration(file) {
			continue
		}
		name, err := filepath.Rel(e.Root, file)
		if err != nil {
			name = file
		}
		if content, err := userfile.ReadRegular(file, userfile.Configuration); err == nil {
			digests[filepath.ToSlash(name)] = key.Digest(filepath.ToSlash(name), content)
		}
	}
	if vars := target.VarArgs(); len(vars) > 0 && !key.Encrypted {
		digests[estate.FileName] = key.Digest(estate.FileName, fmt.Appendf(nil, "%q", vars))
	}
	return digests
}

// warnOfOtherInputs compares the checkout with the one that each saved plan was made from.
// Another commit alone is no difference, since a merge makes one.
func (r *run) warnOfOtherInputs() {
	var lines []string
	for _, j := range r.jobs {
		origin := j.given.Origin
		if origin == nil || j.given.State == plans.Applied || r.outDir.folder.CheckFile(j.target) != nil {
			continue
		}
		key, err := plans.KeyOf(j.given.file)
		if err != nil {
			continue // the job reports that, if it needs the file
		}
		// The plan's own flags and variables chose its other files, so those go by the record.
		files := configFiles(j.target, r.Estate.Inputs(j.target))
		for _, file := range j.target.VarFiles {
			files = append(files, file.Value)
		}
		for name := range origin.Inputs {
			if name != estate.FileName {
				files = append(files, estate.PathFrom(r.Estate.Root, filepath.FromSlash(name)))
			}
		}
		now := inputDigests(r.Estate, j.target, files, key)
		differing := origin.Inputs.Differing(now)
		if len(j.target.Supervision.Hooks) > 0 {
			// A hook may have made such a file, and none has run yet.
			differing = slices.DeleteFunc(differing, func(name string) bool { return now[name] == "" })
		}
		if len(differing) == 0 {
			continue
		}
		j.given.edited = slices.ContainsFunc(differing, func(name string) bool { return now[name] != "" })
		line := j.target.Name + ": " + someOf(differing)
		if here := r.Commit(); origin.Commit != "" && here != "" && origin.Commit != here {
			line += fmt.Sprintf(" (planned at commit %.12s; this is %.12s)", origin.Commit, here)
		}
		lines = append(lines, usertext.Printable(line))
	}
	if len(lines) > 0 {
		r.Console.Err.Print("Warning: these inputs differ from those that the plans were made from. A saved plan is applied as it was made.\n  " + strings.Join(lines, "\n  "))
	}
}
