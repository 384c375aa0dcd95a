// Package remotestate knows which outputs of other states a plan rests on, and
// whether they are still the same.
//
// A plan's prior state holds each terraform_remote_state as the plan read it:
// its settings and its outputs. That is so wherever the other state is kept, and
// whether or not tfcache could trace the read to a unit.
package remotestate

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/redact"
)

// Read is one data source that has read the outputs of another state.
type Read struct {
	// Address is like `module.m["a"].data.terraform_remote_state.net[0]`.
	Address string
	// FeedsChanges is set if the client found that the arguments of a changed resource refer
	// to it. The client does not look in count, for_each, provisioners or providers.
	FeedsChanges bool

	outputs map[string]json.RawMessage
	// arguments is nil for a data source that needs a provider.
	arguments *arguments
}

// arguments are those of a terraform_remote_state. They may hold secrets.
type arguments struct {
	Backend   json.RawMessage `json:"backend"`
	Config    json.RawMessage `json:"config"`
	Defaults  json.RawMessage `json:"defaults"`
	Workspace json.RawMessage `json:"workspace"`
}

var instanceKey = regexp.MustCompile(`\[(?:\d+|"(?:[^"\\]|\\.)*")\]`)

// Block is the read's address without instance keys, which names its block in the configuration.
func (r Read) Block() string { return instanceKey.ReplaceAllString(r.Address, "") }

// Values returns the strings and numbers in those of the read's outputs that choose takes.
func (r Read) Values(choose func(output string) bool) (values []string) {
	for name, value := range r.outputs {
		if choose(name) {
			values = append(values, redact.LeavesOfJSON(value)...)
		}
	}
	return values
}

// module is a part of a state, as "show -json" gives it.
type module struct {
	Resources []struct {
		Address, Mode, Type string
		Values              json.RawMessage
	}
	Children []module `json:"child_modules"`
}

// state is one as "show -json" gives it, alone or as a part of a plan.
type state struct {
	Values struct {
		Root module `json:"root_module"`
	}
}

// ReadsIn returns the reads in a plan or a state, sorted by address, from the output
// of "show -json". A read that a plan leaves to its apply is not among them.
func ReadsIn(shown []byte) (reads []Read, _ error) {
	var plan struct {
		state
		Prior    state                       `json:"prior_state"`
		Relevant []struct{ Resource string } `json:"relevant_attributes"`
	}
	if err := json.Unmarshal(shown, &plan); err != nil {
		return nil, fmt.Errorf("the client's JSON is not a plan: %w", err)
	}
	relevant := map[string]bool{}
	for _, attribute := range plan.Relevant {
		relevant[Read{Address: attribute.Resource}.Block()] = true
	}
	for modules := []module{plan.Values.Root, plan.Prior.Values.Root}; len(modules) > 0; modules = slices.Concat(modules[1:], modules[0].Children) {
		for _, resource := range modules[0].Resources {
			if resource.Mode != "data" || resource.Type != "terraform_remote_state" && resource.Type != "tfe_outputs" {
				continue
			}
			var values struct {
				arguments
				Outputs, Values map[string]json.RawMessage
			}
			if err := json.Unmarshal(resource.Values, &values); err != nil {
				return nil, fmt.Errorf("cannot read %s in the plan: %w", resource.Address, err)
			}
			read := Read{Address: resource.Address, outputs: values.Outputs, arguments: &values.arguments}
			if resource.Type == "tfe_outputs" {
				read.outputs, read.arguments = values.Values, nil
			}
			read.FeedsChanges = relevant[read.Block()]
			reads = append(reads, read)
		}
	}
	slices.SortFunc(reads, func(a, b Read) int { return strings.Compare(a.Address, b.Address) })
	return reads, nil
}
