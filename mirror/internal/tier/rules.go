package tier

import (
	"fmt"

	"github.com/tfcache/tfcache/internal/rules"
)

// Rules are those that the upstream gave last. A nil Upstream has none.
func (u *Upstream) Rules() rules.Policy {
	if u == nil {
		return nil
	}
	return u.state.Load().rules
}

// parseRules fails if a newer upstream has a rule that this release cannot read.
func (u *Upstream) parseRules(r record) (rules.Policy, error) {
	if r.Description.Rules == nil {
		return nil, nil
	}
	policy, err := r.Description.Rules.Policy(u.root.Host)
	if err != nil {
		return nil, fmt.Errorf("its rules cannot be read: %w", err)
	}
	return policy, nil
}
