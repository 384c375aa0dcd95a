// Package screen applies the rules and the waiting time to a list of versions. The
// server, the fast init and the ordinary init all choose from what it leaves, and so agree.
package screen

import (
	"context"
	"fmt"
	"slices"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/cache/dates"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
)

// Screen is safe for concurrent use. A nil one lets everything pass.
type Screen struct {
	// Rules may wait for a server's answer the first time.
	Rules   func() rules.Policy
	Book    *dates.Book
	Sources dates.Sources
	Now     func() time.Time
}

// Policy returns the rules in force.
func (s *Screen) Policy() rules.Policy {
	if s == nil {
		return nil
	}
	return s.Rules()
}

// CheckModule returns a [rules.Refusal] if a module's version may not be installed or, given none, if no version may.
func (s *Screen) CheckModule(module tfaddr.ModulePackage, version *goversion.Version) error {
	own, err := s.Policy().For(rules.RegistryModule(module))
	if err != nil || version == nil {
		return err
	}
	return own.Check(version.String())
}

// Asker is what a unit brings to a choice. The zero value is a range, with no lock file.
type Asker struct {
	// Pinned is set if its constraint names one version exactly, which then does not wait.
	Pinned bool
	// Locked are the versions that it has already. They do not wait either.
	Locked []string
	// Forced lets the locked versions past the rules, for a destroy.
	Forced bool
}

// Result is a list, screened.
type Result[V fmt.Stringer] struct {
	// Offered are the versions that may be chosen, in the order of the list.
	Offered []V

	listed  []V
	reasons map[string]error
}

// NameOf is a package's name in the rules.
func NameOf(pkg dates.Package) rules.Name {
	if pkg.IsModule() {
		return rules.RegistryModule(pkg.Module)
	}
	return rules.Provider(pkg.Provider)
}

// Texts spells each version.
func Texts[V fmt.Stringer](versions []V) []string {
	texts := make([]string, len(versions))
	for i, version := range versions {
		texts[i] = version.String()
	}
	return texts
}

// Apply screens all the versions that a source lists of a package. The error says that
// their dates are unknown because the disk or the bucket failed.
func Apply[V fmt.Stringer](ctx context.Context, s *Screen, pkg dates.Package, listed []V, asker Asker) (_ Result[V], err error) {
	policy, name := s.Policy(), NameOf(pkg)
	if len(policy) == 0 {
		return Result[V]{Offered: listed, listed: listed}, nil
	}
	texts, now := Texts(listed), s.Now()
	own, refusedWhole := policy.For(name)
	var released dates.Dates
	if refusedWhole == nil && !asker.Pinned && policy.Waits(name) {
		if released, err = s.Book.Dates(ctx, s.Sources, pkg, texts); err != nil {
			return Result[V]{}, fmt.Errorf("cannot tell which versions of %s are old enough: %w", name, err)
		}
	}
	reason := func(version string) error {
		locked, refusal := slices.Contains(asker.Locked, version), refusedWhole
		if refusal == nil {
			refusal = own.Check(version)
		}
		if refusal != nil && (!locked || !asker.Forced) {
			return refusal
		}
		if wait := policy.Wait(name, version, released.Of(version), now); wait != nil && !locked {
			return remedy.Add(wait, rules.WaitRemedy)
		}
		return nil
	}
	result := Result[V]{listed: listed, reasons: map[string]error{}}
	for i, text := range texts {
		if err := reason(text); err != nil {
			result.reasons[text] = err
		} else {
			result.Offered = append(result.Offered, listed[i])
		}
	}
	return result, nil
}

// Reason says why a listed version is not offered, or is nil.
func (r Result[V]) Reason(version V) error { return r.reasons[version.String()] }

// PassedOver says why the version that pick would take from the whole list is not
// offered. It is nil if the screen makes no difference to the choice.
func (r Result[V]) PassedOver(pick func([]V) (V, bool)) error {
	if len(r.reasons) == 0 {
		return nil
	}
	if version, ok := pick(r.listed); ok {
		return r.Reason(version)
	}
	return nil
}

// NoneLeft returns the reason of the last listed version if the screen has left none, and else nil.
func (r Result[V]) NoneLeft() error {
	if len(r.Offered) > 0 || len(r.listed) == 0 {
		return nil
	}
	return r.Reason(r.listed[len(r.listed)-1])
}
