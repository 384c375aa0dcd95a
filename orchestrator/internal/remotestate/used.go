package remotestate

import (
	"fmt"
	"maps"
	"slices"
)

// Used is the record of what a plan took from one read. It holds no value.
type Used struct {
	Address string `json:"address"`
	// All is set if the unit may use any output, so that a new one counts too.
	All bool `json:"all,omitempty"`
	// Digests has one for each output, by name. It is empty for an output that
	// the unit asks for, as with try(), and that was not there.
	Digests map[string]string `json:"outputs"`
}

// Digest gives a text that is the same only for the same value under the same name.
type Digest func(name string, value []byte) string

// Record notes what a plan took from its reads. outputsUsed is given a
// [Read.Block], and says which outputs the configuration refers to.
func Record(reads []Read, outputsUsed func(block string) (names []string, all bool), digest Digest) []Used {
	record := []Used{}
	for _, read := range reads {
		names, all := outputsUsed(read.Block())
		if all {
			names = slices.Collect(maps.Keys(read.outputs))
		} else if len(names) == 0 {
			continue
		}
		used := Used{Address: read.Address, All: all, Digests: map[string]string{}}
		for _, name := range names {
			used.Digests[name] = read.digest(name, digest)
		}
		record = append(record, used)
	}
	return record
}

// digest can take the JSON as it comes, since the client sorts an object's keys.
func (r Read) digest(output string, digest Digest) string {
	value, there := r.outputs[output]
	if !there {
		return ""
	}
	return digest(r.Address+" "+output, value)
}

// Select returns the reads that a record is of, and fails if one is not there.
func Select(reads []Read, record []Used) (selected []Read, _ error) {
	for _, used := range record {
		at := slices.IndexFunc(reads, func(read Read) bool { return read.Address == used.Address })
		if at < 0 {
			return nil, fmt.Errorf("%s was not read", used.Address)
		}
		selected = append(selected, reads[at])
	}
	return selected, nil
}

// Changed returns the sorted names of the used outputs that a later read finds changed, gone or new.
func (u Used) Changed(later Read, digest Digest) []string {
	names := slices.Collect(maps.Keys(u.Digests))
	if u.All {
		names = slices.AppendSeq(names, maps.Keys(later.outputs))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return u.Digests[name] == later.digest(name, digest) })
}
