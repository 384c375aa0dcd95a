package uses

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"

	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/rules"
)

// Question chooses among uses. The zero value takes them all.
type Question struct {
	// Match is "address[@constraint]".
	Match string
	// Proposed, if it has any allow or deny rule, keeps the uses that those would stop.
	Proposed rules.Settings
}

func (q *Question) lists() map[string]*[]string {
	return map[string]*[]string{
		"allow_provider": &q.Proposed.AllowProviders, "deny_provider": &q.Proposed.DenyProviders,
		"allow_module": &q.Proposed.AllowModules, "deny_module": &q.Proposed.DenyModules,
	}
}

// Query is the question in a URL.
func (q Question) Query() url.Values {
	values := url.Values{"match": {q.Match}}
	for name, list := range q.lists() {
		values[name] = *list
	}
	return values
}

// QuestionIn reads what [Question.Query] wrote.
func QuestionIn(values url.Values) Question {
	q := Question{Match: values.Get("match")}
	for name, list := range q.lists() {
		*list = values[name]
	}
	return q
}

// Filter is a question that has been read.
type Filter struct {
	match    *rules.Rule
	proposed rules.Policy
}

// Parse says what is wrong with the address or the rules.
func (q Question) Parse() (f Filter, err error) {
	if q.Match != "" {
		match, err := rules.ParseQuery(q.Match)
		if err != nil {
			return f, err
		}
		f.match = &match
	}
	f.proposed, err = q.Proposed.Parse("the proposal")
	return f, err
}

// Apply keeps the uses that the question is about, and sorts them by package, with the
// current ones first. A unit that has yet to choose a version is kept if its address
// matches, since it may choose any.
func (f Filter) Apply(all []Use) []Use {
	type verdict struct {
		keep      bool
		stoppedBy string
	}
	// Thousands of units share a few packages.
	verdicts, kept := map[Package]verdict{}, []Use{}
	for _, use := range all {
		v, known := verdicts[use.Package]
		if !known {
			v.keep, v.stoppedBy = f.judge(use.Package)
			verdicts[use.Package] = v
		}
		if v.keep {
			use.StoppedBy = v.stoppedBy
			kept = append(kept, use)
		}
	}
	slices.SortFunc(kept, compareUses)
	return kept
}

func (f Filter) judge(pkg Package) (keep bool, stoppedBy string) {
	name, err := pkg.name()
	if err != nil {
		return false, ""
	}
	_, fromRegistry := pkg.Namespace()
	undecided := fromRegistry && pkg.Version == ""
	if f.match != nil && !f.match.Matches(name, pkg.Version) && (!undecided || !f.match.Names(name)) {
		return false, ""
	}
	if len(f.proposed) == 0 {
		return true, ""
	}
	refusal := f.proposed.Check(name, pkg.Version)
	if undecided { // it would pass over a denied version
		_, refusal = f.proposed.For(name)
	}
	if refusal == nil {
		return false, ""
	}
	return true, refusal.Error()
}

func compareUses(a, b Use) int {
	if a.Superseded != b.Superseded {
		if a.Superseded {
			return 1
		}
		return -1
	}
	return cmp.Or(ComparePackages(a.Package, b.Package), cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Caller, b.Caller))
}

func (p Package) name() (rules.Name, error) {
	if p.Module != "" {
		return rules.Module(p.Module), nil
	}
	provider, err := hostname.Provider(p.Provider)
	if err != nil {
		return rules.Name{}, fmt.Errorf("%q is not a provider's address", p.Provider)
	}
	return rules.Provider(provider), nil
}

// Namespace is that of a provider, or of a registry's module.
func (p Package) Namespace() (_ string, fromRegistry bool) {
	if p.Module != "" {
		module, err := hostname.Module(p.Module)
		return module.Package.Namespace, err == nil
	}
	provider, err := hostname.Provider(p.Provider)
	return provider.Namespace, err == nil
}
