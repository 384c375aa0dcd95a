package estate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/tf/stateaddr"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// Read is one instance of a terraform_remote_state or a tfe_outputs, in a unit or in its local modules.
type Read struct {
	// Address has no instance keys, like "module.m.data.terraform_remote_state.net".
	Address string
	// Source is its file and line.
	Source string
	// State is zero if it cannot be worked out.
	State stateaddr.Address
	// Upstream keeps that state. If it is nil, Why says why.
	Upstream *Target
	Why      string

	module *tfconfig.Module
	block  tfconfig.Block
}

// UnresolvedRead is a read that could not be traced to a unit.
type UnresolvedRead struct {
	Name   string `json:"name"`
	Source string `json:"source"` // its file and line
	Why    string `json:"why"`
}

// OutputsUsed returns the names of the outputs that the configuration takes from the read
// at an address. all is set if that cannot be told. It is safe for concurrent use.
func (t *Target) OutputsUsed(address string) (names []string, all bool) {
	at := slices.IndexFunc(t.Reads, func(read Read) bool { return read.Address == address })
	if at < 0 {
		return nil, true
	}
	return t.Reads[at].module.OutputsUsed(t.Reads[at].block)
}

// NeedsAfter reports whether the target has a read that gave no order, and no after to make up for it.
func (t *Target) NeedsAfter() bool {
	return len(t.Unresolved) > 0 && !slices.ContainsFunc(t.After, func(edge Edge) bool { return !edge.Inferred })
}

// tracer finds the targets that keep the states which others read.
type tracer struct {
	*Estate
	keepers    map[stateaddr.Address][]*Target // by the address on any server
	workspaces []string                        // of all targets, each once
	leadsTo    map[string]bool                 // by module folder: whether a read may be in it or below it
}

// inferEdges locates each target's state, and makes it follow those whose state it reads.
func (e *Estate) inferEdges() {
	r := tracer{Estate: e, keepers: map[stateaddr.Address][]*Target{}, leadsTo: map[string]bool{}}
	var readers []invocation
	for _, unit := range e.Units {
		for _, target := range unit.Targets {
			v := e.invoke(target)
			target.State = e.locateState(v)
			r.addKeeper(v)
			if r.mayLeadToRead(unit.Dir) {
				readers = append(readers, v)
			}
		}
	}
	for i, v := range readers {
		r.traceAll(v, v.scope)
		readers[i] = invocation{} // its values are needed no more
	}
}

func (r *tracer) addKeeper(v invocation) {
	if !v.State.Known() {
		return
	}
	if !slices.Contains(r.workspaces, v.workspace) {
		r.workspaces = append(r.workspaces, v.workspace)
	}
	key := v.State.OnAnyServer()
	for _, other := range r.keepers[key] {
		if other.State == v.State && other.Instance != v.Instance {
			v.SharesStateWith, other.SharesStateWith = other, cmp.Or(other.SharesStateWith, v.Target)
			break
		}
	}
	r.keepers[key] = append(r.keepers[key], v.Target)
}

// mayLeadToRead spares the evaluation of the many modules in which there is nothing to find.
func (r *tracer) mayLeadToRead(dir string) bool {
	if leads, known := r.leadsTo[dir]; known {
		return leads
	}
	r.leadsTo[dir] = false // for a module that calls itself
	module := r.moduleAt(dir)
	r.leadsTo[dir] = module != nil && (module.ReadsState() || len(module.OverLimit) > 0 ||
		slices.ContainsFunc(r.called(dir), r.mayLeadToRead) ||
		slices.ContainsFunc(module.Calls, func(call tfconfig.Call) bool { return call.Computed }))
	return r.leadsTo[dir]
}

func (r *tracer) traceAll(v invocation, scope evaluate.Scope) {
	for _, file := range scope.Module().OverLimit {
		v.Unresolved = append(v.Unresolved, UnresolvedRead{Name: "*", Source: r.place(file.Position), Why: "any read in this file is unknown: " + file.Reason})
	}
	for _, found := range scope.Reads() {
		read := Read{Address: found.Address(), Source: r.place(found.Position), module: scope.Module(), block: found.Block}
		upstreams := r.trace(v, found, &read)
		for _, upstream := range upstreams {
			v.addEdge(Edge{To: upstream, Source: read.Source, Inferred: true})
		}
		if len(upstreams) == 0 {
			v.Unresolved = append(v.Unresolved, UnresolvedRead{Name: found.Name, Source: read.Source, Why: read.Why})
		}
		v.Reads = append(v.Reads, read)
	}
	if !slices.ContainsFunc(scope.Module().Calls, func(call tfconfig.Call) bool { return call.Computed || call.Local() }) {
		return
	}
	for _, call := range scope.Calls() {
		if call.Module != nil && r.mayLeadToRead(call.Module.Dir) {
			for _, inner := range call.Instances() {
				r.traceAll(v, inner)
			}
		}
	}
}

func (e *Estate) place(at tfconfig.Position) string {
	return fmt.Sprintf("%s:%d", e.name(at.File), max(at.Line, 1))
}

// trace fills in a read, and returns the targets that it must follow.
func (r *tracer) trace(v invocation, found *evaluate.Read, read *Read) []*Target {
	config, err := found.Backend()
	if err != nil {
		read.Why = err.Error()
		return nil
	}
	workspace, err := found.Workspace()
	if err != nil {
		read.Why = err.Error()
		return r.inAnyWorkspace(v, config)
	}
	if read.State, err = config.Locate(workspace, r.stateFileName); err != nil {
		read.Why = err.Error()
		return nil
	}
	upstreams := r.keepersOf(read.State)
	if len(upstreams) > 1 {
		// Their servers are not known, or they share a state, which gets a warning of its own.
		if own := slices.DeleteFunc(slices.Clone(upstreams), func(t *Target) bool { return t.Environment != v.Environment }); len(own) > 0 {
			upstreams = own
		}
	}
	switch len(upstreams) {
	case 0:
		read.Why = r.whyNotKept(read.State, config, found.Sensitive)
	case 1:
		read.Upstream = upstreams[0]
	default:
		read.Why = fmt.Sprintf("both %s and %s keep that state", upstreams[0].Name, upstreams[1].Name)
	}
	return upstreams
}

func (r *tracer) keepersOf(state stateaddr.Address) []*Target {
	return slices.DeleteFunc(slices.Clone(r.keepers[state.OnAnyServer()]), func(t *Target) bool { return !state.MayBe(t.State) })
}

// inAnyWorkspace serves a read whose workspace is computed. If every workspace that
// fits belongs to one unit, the reader follows that unit as it would with after.
func (r *tracer) inAnyWorkspace(v invocation, config stateaddr.Backend) []*Target {
	var candidates []*Target
	for _, workspace := range r.workspaces {
		if state, err := config.Locate(workspace, r.stateFileName); err == nil {
			candidates = append(candidates, r.keepersOf(state)...)
		}
	}
	if len(candidates) == 0 || slices.ContainsFunc(candidates, func(t *Target) bool { return t.Unit != candidates[0].Unit }) {
		return nil
	}
	counterparts := v.counterparts(candidates[0].Unit)
	if own := slices.DeleteFunc(slices.Clone(candidates), func(t *Target) bool { return !slices.Contains(counterparts, t) }); len(own) > 0 {
		return own
	}
	return candidates
}

// whyNotKept also names a target that misses by little.
func (r *tracer) whyNotKept(state stateaddr.Address, config stateaddr.Backend, sensitive bool) string {
	if sensitive {
		return "no unit is known to keep that state, whose address is sensitive"
	}
	why := "no unit is known to keep " + state.String()
	if others := r.keepers[state.OnAnyServer()]; len(others) > 0 {
		return why + " there; " + others[0].Name + " keeps one of that name on another server"
	}
	if inDefault, err := config.Locate("default", r.stateFileName); err == nil {
		if others := r.keepersOf(inDefault); len(others) > 0 {
			return why + "; " + others[0].Name + " keeps that backend's default workspace"
		}
	}
	return why
}
