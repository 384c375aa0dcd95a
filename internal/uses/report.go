package uses

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/redact"
)

const (
	// MaxReportSize bounds the JSON of one report. Proxies commonly let this much through.
	MaxReportSize = 1 << 20
	// maxText bounds each text in a report.
	maxText = 2048
	// packageOverhead is about what JSON adds to a package's texts, or to a unit's.
	packageOverhead = 48
)

// Report is all that a runner tells a server.
type Report struct {
	Units []Unit `json:"units"`
	// Downloads are those of a tier's plain clients.
	Downloads []Package `json:"downloads,omitempty"`
}

// Unit is a root module with all that it uses.
type Unit struct {
	// Repository is the URL of the checkout's remote, if there is one.
	Repository string `json:"repository,omitempty"`
	// Path starts at the top of the checkout.
	Path     string    `json:"unit"`
	Packages []Package `json:"packages"`
}

// Split returns at least one report, each of which is well within [MaxReportSize].
func (r Report) Split() []Report {
	parts, size := []Report{{Units: []Unit{}}}, 0
	withRoomFor := func(more int, packages ...Package) *Report {
		for _, pkg := range packages {
			more += packageOverhead + len(pkg.Address()) + len(pkg.Version)
		}
		if size > 0 && size+more > MaxReportSize/2 {
			parts, size = append(parts, Report{}), 0
		}
		size += more
		return &parts[len(parts)-1]
	}
	for _, unit := range r.Units {
		part := withRoomFor(packageOverhead+len(unit.Repository)+len(unit.Path), unit.Packages...)
		part.Units = append(part.Units, unit)
	}
	for _, pkg := range r.Downloads {
		part := withRoomFor(0, pkg)
		part.Downloads = append(part.Downloads, pkg)
	}
	return parts
}

// Admit checks a report that a server was sent. It also takes out any login, since
// the sender may not be tfcache.
func (r Report) Admit() error {
	for i, unit := range r.Units {
		if unit.Path == "" {
			return errors.New(`each of "units" needs its path in "unit"`)
		}
		if err := errors.Join(checkLengths(unit.Path, unit.Repository), admitPackages(unit.Packages)); err != nil {
			return err
		}
		r.Units[i].Repository = redact.Address(unit.Repository)
	}
	return admitPackages(r.Downloads)
}

func admitPackages(packages []Package) error {
	for i, pkg := range packages {
		if (pkg.Provider == "") == (pkg.Module == "") {
			return errors.New(`each package needs either "provider" or "module"`)
		}
		if err := checkLengths(pkg.Address(), pkg.Version); err != nil {
			return err
		}
		packages[i].Module = redact.Address(pkg.Module)
		if pkg.Module != "" {
			continue
		}
		if _, err := pkg.name(); err != nil {
			return err
		}
	}
	return nil
}

func checkLengths(texts ...string) error {
	if slices.ContainsFunc(texts, func(text string) bool { return len(text) > maxText }) {
		return fmt.Errorf("a path, address or version is over %d bytes", maxText)
	}
	return nil
}
