package estate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

// ChangedFiles asks git which files differ between the work tree and the commit
// at which it left ref. The paths are absolute.
func (e *Estate) ChangedFiles(ctx context.Context, ref string, env []string) (files []string, err error) {
	dir := e.Root
	git := func(args ...string) (string, error) {
		var stderr bytes.Buffer
		command := exec.CommandContext(ctx, "git", args...)
		command.Dir, command.Env, command.Stderr = dir, env, &stderr
		out, err := command.Output()
		if said := strings.TrimSpace(stderr.String()); err != nil && said != "" {
			err = errors.New(said)
		}
		return strings.TrimRight(string(out), "\r\n"), err
	}
	top, err := git("rev-parse", "--show-toplevel")
	if err != nil {
		return nil, fmt.Errorf("--changed-since needs git and a git checkout at %s: %w", e.Root, err)
	}
	dir = e.resolve(filepath.FromSlash(top))
	base, err := git("rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("--changed-since: git knows no commit %q", ref), "in a shallow clone, fetch it first")
	}
	// A shallow clone may lack the fork. The commit itself then chooses more units, not fewer.
	if fork, err := git("merge-base", base, "HEAD"); err == nil {
		base = fork
	}
	tracked, diffErr := git("diff", "--name-only", "--no-renames", "--no-relative", "-z", base, "--")
	untracked, err := git("ls-files", "--others", "--exclude-standard", "-z",
		// What the client leaves behind is no change, whether or not git ignores it.
		"--exclude=.terraform/", "--exclude="+lockfile.Name, "--exclude=*.tfstate", "--exclude=*.tfstate.*", "--exclude=*.tfplan")
	if err := cmp.Or(diffErr, err); err != nil {
		return nil, fmt.Errorf("--changed-since: %w", err)
	}
	for name := range strings.SplitSeq(tracked+untracked, "\x00") {
		if name != "" {
			files = append(files, filepath.Join(dir, filepath.FromSlash(name)))
		}
	}
	return files, nil
}

// AffectedBy returns the units that read any of the files, and their dependents.
// A file belongs to the nearest unit or called module at or above it. Each unit
// also reads the typed files, whose paths start from it.
func (e *Estate) AffectedBy(files, typed []string) map[*Unit]bool {
	folders, inputs, watchers := map[string][]*Unit{}, map[string][]*Unit{}, map[string][]*Unit{}
	linked := map[string][]string{}
	for _, unit := range e.Units {
		for _, dir := range e.moduleDirs(unit) {
			if _, known := folders[dir]; !known {
				linked[dir] = e.linkedFiles(dir)
			}
			folders[dir] = append(folders[dir], unit)
			for _, file := range linked[dir] {
				inputs[file] = append(inputs[file], unit)
			}
		}
		for _, file := range e.givenFiles(unit, typed) {
			inputs[file] = append(inputs[file], unit)
		}
		for _, target := range unit.Targets {
			for _, pattern := range target.watch {
				watchers[pattern] = append(watchers[pattern], unit)
			}
		}
	}

	affected := map[*Unit]bool{}
	add := func(units []*Unit) {
		for _, unit := range units {
			affected[unit] = true
		}
	}
	containing := map[string][]*Unit{} // git names only the folder of a submodule that has moved
	for dir, units := range folders {
		for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			containing[dir] = append(containing[dir], units...)
		}
	}
	var names []string
	for _, file := range files {
		names = append(names, e.name(file))
		add(containing[file])
		for at := file; at != filepath.Dir(at); at = filepath.Dir(at) {
			add(inputs[at]) // a link may lead to a folder
		}
		owner := filepath.Dir(file)
		for folders[owner] == nil && owner != filepath.Dir(owner) {
			owner = filepath.Dir(owner)
		}
		add(folders[owner])
	}
	for pattern, units := range watchers {
		below := path.Join(pattern, "**")
		if slices.ContainsFunc(names, func(name string) bool { return matches(pattern, name) || matches(below, name) }) {
			add(units)
		}
	}
	var changed []*Target
	for unit := range affected {
		changed = append(changed, unit.Targets...)
	}
	for dependent := range e.reach(changed, true) {
		affected[dependent.Unit] = true
	}
	return affected
}

// linkedFiles returns what the links in a module's folder lead to, and those in
// the folders below it that are neither hidden nor modules of their own.
func (e *Estate) linkedFiles(dir string) (targets []string) {
	entries, _ := os.ReadDir(dir) // a folder that is gone has no links
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case entry.Type()&fs.ModeSymlink != 0:
			targets = append(targets, e.resolve(path))
		case entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") && e.byName[e.name(path)] == nil:
			targets = append(targets, e.linkedFiles(path)...)
		}
	}
	return targets
}

// givenFiles returns tfcache.hcl, the files that it gives a unit, and the typed ones.
func (e *Estate) givenFiles(unit *Unit, typed []string) []string {
	files := []string{e.path(FileName)}
	var inputs []Input
	for _, target := range unit.Targets {
		inputs = slices.Concat(inputs, target.BackendConfig, target.VarFiles)
	}
	for _, file := range typed {
		inputs = append(inputs, Input{Value: PathFrom(unit.Dir, file), File: true})
	}
	for _, input := range inputs {
		if input.File {
			files = append(files, input.Value, e.resolve(input.Value))
		}
	}
	return files
}
