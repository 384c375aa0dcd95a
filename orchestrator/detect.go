package orchestrator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/orchestrator/internal/detect"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// DetectOptions say what [Detect] does with what it finds.
type DetectOptions struct {
	// Write also saves the file in the estate's root. It never replaces another.
	Write bool
}

// Detect prints the tfcache.hcl that the estate around Dir needs, with the reasons
// as comments. It ignores any that the estate has, and needs no cache and no client.
func Detect(ctx context.Context, options Options, asked DetectOptions) error {
	o, err := options.withDefaults()
	if err != nil {
		return err
	}
	picker := o.newPicker()
	reading := estate.Options{Memo: new(tfconfig.Memo), Env: o.Env, Dialect: func(dir string) tfconfig.Dialect { return picker.Dialect(ctx, dir) }}
	root, err := estate.FindRoot(o.Dir)
	if err != nil {
		return err
	}
	proposal, err := detect.Detect(func(text []byte) (*estate.Estate, error) {
		reading.Description = text
		return estate.Load(root, reading)
	})
	if err == nil {
		err = refuseTerragrunt(proposal.Estate, "plan")
		if err == nil {
			_, err = Options{}.choose(ctx, proposal.Estate) // it refuses an estate with no unit
		}
		if err != nil {
			return err
		}
	}
	if _, lost := o.Stdout.Write(proposal.Text); err != nil || lost != nil {
		return errors.Join(err, lost)
	}
	outcome := "To save this as " + filepath.Join(root, estate.FileName) + ", add --write."
	if asked.Write {
		if outcome, err = saveNew(filepath.Join(root, estate.FileName), proposal.Text); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(o.Stderr, "Found %s. %s\n", countFound(proposal.Estate), outcome)
	return err
}

func countFound(e *estate.Estate) string {
	var environments []string
	for _, target := range e.Targets() {
		if target.Environment != "" {
			environments = append(environments, target.Environment)
		}
	}
	found := quantity.Count(len(e.Units), "unit")
	if names := slices.Compact(slices.Sorted(slices.Values(environments))); len(names) > 0 {
		found += fmt.Sprintf(" with %s in %s", quantity.Count(len(e.Targets()), "state"), quantity.Count(len(names), "environment"))
	}
	return found
}

// saveNew writes a file that does not exist yet, and returns a sentence that says so.
func saveNew(path string, text []byte) (outcome string, _ error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return "Wrote " + path + ".", atomicfile.Write(path, text, 0o666)
	}
	if existing, err := userfile.ReadText(path, userfile.Estate); err == nil && bytes.Equal(existing, text) {
		return path + " already says this.", nil
	}
	return "", remedy.Add(fmt.Errorf("%s exists, and was left as it is", path), "copy what you need into it, or remove it first")
}
