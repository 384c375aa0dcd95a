package estate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator/internal/hook"
	"github.com/tfcache/tfcache/orchestrator/internal/retry"
)

// Supervision is what tfcache does around a target's command.
type Supervision struct {
	Hooks   hook.List
	Retries retry.Rules
	// TimeLimit is 0 if there is none.
	TimeLimit time.Duration
}

// The timeout key and these blocks can be in a unit block, or at the top of the file for every unit.
const timeoutKey = "timeout"

var supervisionBlockTypes = []hcl.BlockHeaderSchema{
	{Type: "retry", LabelNames: []string{"name"}},
	{Type: hook.Before, LabelNames: []string{"name"}},
	{Type: hook.After, LabelNames: []string{"name"}},
}

var supervisionKeys = map[string][]hcl.AttributeSchema{
	"retry":     {{Name: "retryable_errors"}, {Name: "max_attempts"}, {Name: "sleep_interval_sec"}},
	hook.Before: {{Name: "execute", Required: true}, {Name: "commands"}, {Name: "sets_env"}},
	hook.After:  {{Name: "execute", Required: true}, {Name: "commands"}, {Name: "run_on_error"}},
}

// supervisionReader evaluates what one place in tfcache.hcl says of one target.
type supervisionReader struct {
	scope *hcl.EvalContext
	// compiled is shared by all targets, since most have the same patterns.
	compiled map[string]*regexp.Regexp
}

// read adds to s. A block takes the place of one of its type and name from an earlier call.
func (r supervisionReader) read(s *Supervision, timeout *hcl.Attribute, blocks hcl.Blocks) (err error) {
	if timeout != nil {
		if s.TimeLimit, err = r.timeLimit(timeout); err != nil {
			return err
		}
	}
	for i, block := range blocks {
		name := block.Labels[0]
		if slices.ContainsFunc(blocks[:i], func(other *hcl.Block) bool { return other.Type == block.Type && other.Labels[0] == name }) {
			return remedy.Add(fmt.Errorf("%s: there is already a %s %q here", place(block.DefRange), block.Type, name), "give each its own name")
		}
		content, problems := block.Body.Content(&hcl.BodySchema{Attributes: supervisionKeys[block.Type]})
		if problems.HasErrors() {
			return firstProblem(problems)
		}
		if block.Type == "retry" {
			err = r.addRetry(&s.Retries, block, content.Attributes)
		} else {
			err = r.addHook(&s.Hooks, block, content.Attributes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r supervisionReader) timeLimit(key *hcl.Attribute) (time.Duration, error) {
	const example = `a time with its unit, like "90s", "30m" or "1h30m"`
	var text string
	if err := decodeKey(key, r.scope, &text, example); err != nil {
		return 0, err
	}
	var limit quantity.Duration
	if limit.Set(text) != nil {
		return 0, wrongType(key, example)
	}
	return time.Duration(limit), nil
}

func (r supervisionReader) addRetry(rules *retry.Rules, block *hcl.Block, keys hcl.Attributes) error {
	rule, known := rules.Named(block.Labels[0])
	if !known {
		rule = retry.New(block.Labels[0])
	}
	if key := keys["retryable_errors"]; key != nil {
		patterns, err := r.patterns(key)
		if err != nil {
			return err
		}
		rule = rule.WithErrors(patterns)
	} else if !known {
		return remedy.Add(fmt.Errorf("%s: retry %q names no error", place(block.DefRange), rule.Name), `add retryable_errors = ["a regular expression"]`)
	}
	const attempts, seconds = "a whole number from 1 to 1000", "a number of seconds from 0 to 86400"
	if key := keys["max_attempts"]; decodeKey(key, r.scope, &rule.Attempts, attempts) != nil || rule.Attempts < 1 || rule.Attempts > 1000 {
		return wrongType(key, attempts)
	}
	wait := rule.Wait.Seconds()
	if key := keys["sleep_interval_sec"]; decodeKey(key, r.scope, &wait, seconds) != nil || wait < 0 || wait > 86400 {
		return wrongType(key, seconds)
	}
	rule.Wait = time.Duration(wait * float64(time.Second))
	*rules = rules.With(rule)
	return nil
}

func (r supervisionReader) patterns(key *hcl.Attribute) (patterns []*regexp.Regexp, _ error) {
	entries, err := stringList(key, r.scope)
	for _, entry := range entries {
		if r.compiled[entry.text] == nil {
			if r.compiled[entry.text], err = regexp.Compile(entry.text); err != nil {
				return nil, fmt.Errorf("%s: %s: %w", entry.at, key.Name, err)
			}
		}
		patterns = append(patterns, r.compiled[entry.text])
	}
	return patterns, err
}

func (r supervisionReader) addHook(hooks *hook.List, block *hcl.Block, keys hcl.Attributes) error {
	const words = `a program and its arguments, like ["sh", "-c", "make check"]`
	h := hook.Hook{Kind: block.Type, Name: block.Labels[0], Always: keys["commands"] == nil}
	if err := decodeKey(keys["execute"], r.scope, &h.Execute, words); err != nil {
		return err
	} else if len(h.Execute) == 0 || h.Execute[0] == "" {
		return wrongType(keys["execute"], words)
	}
	commands, err := stringList(keys["commands"], r.scope)
	if err != nil {
		return err
	}
	for _, command := range commands {
		if !slices.Contains(hook.Commands, command.text) {
			return remedy.Add(fmt.Errorf("%s: commands: there is no command %q", command.at, command.text), "choose among "+strings.Join(hook.Commands, ", "))
		}
		h.Commands = append(h.Commands, command.text)
	}
	if err := decodeKey(keys["sets_env"], r.scope, &h.SetsEnv, "true or false"); err != nil {
		return err
	}
	if err := decodeKey(keys["run_on_error"], r.scope, &h.RunOnError, "true or false"); err != nil {
		return err
	}
	*hooks = hooks.With(h)
	return nil
}

// decodeKey evaluates a key into a Go value, which an absent key leaves as it is.
func decodeKey[T string | bool | int | float64 | []string](key *hcl.Attribute, scope *hcl.EvalContext, into *T, example string) error {
	if key == nil {
		return nil
	}
	want, _ := gocty.ImpliedType(into) // it knows each of these types
	value, err := evaluateWhole(key, scope, want, example)
	if err == nil && gocty.FromCtyValue(value, into) != nil {
		return wrongType(key, example)
	}
	return err
}
