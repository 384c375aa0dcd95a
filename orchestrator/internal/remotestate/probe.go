package remotestate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/userpath"
)

// Probe is a root module that repeats some reads and does nothing else. It needs
// no provider and no init. Its plan shows the other states as they are now, read by
// the client itself from the addresses that the saved plan used.
type Probe struct{ reads []Read }

// The settings reach it as a variable, so that no text in them is taken for a template.
const probeBlock = `
data "terraform_remote_state" "read%[1]d" {
  backend   = var.tfcache_reads[%[1]d].backend
  config    = var.tfcache_reads[%[1]d].config
  defaults  = var.tfcache_reads[%[1]d].defaults
  workspace = var.tfcache_reads[%[1]d].workspace
}
`

// WriteProbe makes a probe in dir, which must be private, for reads that were made in unitDir.
func WriteProbe(dir, unitDir string, reads []Read) (Probe, error) {
	var config strings.Builder
	config.WriteString("variable \"tfcache_reads\" {}\n")
	var all []arguments
	for i, read := range reads {
		if read.arguments == nil {
			return Probe{}, fmt.Errorf("%s needs its provider", read.Address)
		}
		placed, err := read.arguments.from(unitDir)
		if err != nil {
			return Probe{}, fmt.Errorf("%s: %w", read.Address, err)
		}
		all = append(all, placed)
		fmt.Fprintf(&config, probeBlock, i)
	}
	variables, err := json.Marshal(map[string][]arguments{"tfcache_reads": all})
	return Probe{reads}, errors.Join(err,
		os.WriteFile(filepath.Join(dir, "main.tf"), []byte(config.String()), 0o600),
		os.WriteFile(filepath.Join(dir, "terraform.tfvars.json"), variables, 0o600))
}

// from makes the paths of a local state, which start at the unit, hold in any folder.
func (a arguments) from(unitDir string) (_ arguments, err error) {
	if string(a.Backend) != `"local"` {
		return a, nil
	}
	var config struct {
		Path         string `json:"path"`
		WorkspaceDir string `json:"workspace_dir"`
	}
	if err := json.Unmarshal(a.Config, &config); err != nil && a.Config != nil {
		return a, err
	}
	for setting, usual := range map[*string]string{&config.Path: "terraform.tfstate", &config.WorkspaceDir: "terraform.tfstate.d"} {
		*setting = userpath.From(unitDir, cmp.Or(*setting, usual))
	}
	a.Config, err = json.Marshal(config)
	return a, err
}

// Result returns the reads, in their order and under their own addresses, with
// the outputs that the probe's plan found.
func (p Probe) Result(planJSON []byte) ([]Read, error) {
	found, err := ReadsIn(planJSON)
	if err != nil {
		return nil, err
	}
	now := slices.Clone(p.reads)
	for i := range now {
		at := slices.IndexFunc(found, func(read Read) bool { return read.Address == fmt.Sprint("data.terraform_remote_state.read", i) })
		if at < 0 {
			return nil, fmt.Errorf("%s was not read", now[i].Address)
		}
		now[i].outputs = found[at].outputs
	}
	return now, nil
}
