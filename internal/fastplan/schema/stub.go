// Package schema keeps a large provider's schema between runs, and shrinks it to
// the types that one unit uses. Building and decoding that schema is over half
// of the work in a plain plan.
package schema

import (
	"bytes"
	"slices"

	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

// Field numbers, which are the same in protocols 5 and 6.
const (
	resourcesField    = 2 // in the reply: a map of resource types
	dataSourcesField  = 3 // in the reply: a map of data source types
	capabilitiesField = 6 // in the reply
	optionalField     = 2 // in the capabilities: get_provider_schema_optional
	keyField          = 1 // in a map's entry
	valueField        = 2 // in a map's entry
	versionField      = 1 // in a type's schema
	blockField        = 2 // in a type's schema
)

// Types is a set of names of resource and data source types.
type Types map[string]bool

// Stub empties the schema of every type that is not in keep, and returns the
// names of those types too. A stub keeps its name, so that the client can still
// suggest it for a misspelling, and its version, which the client compares with
// the state's.
func Stub(reply rpc.Message, keep Types) (_ rpc.Message, stubbed Types, _ error) {
	fields, err := reply.Fields()
	if err != nil {
		return nil, nil, err
	}
	var small rpc.Message
	stubbed = Types{}
	for _, field := range fields {
		if field.Number != resourcesField && field.Number != dataSourcesField || keep[string(field.Value.Get(keyField))] {
			small = append(small, field.Encoded...)
			continue
		}
		name := field.Value.Get(keyField)
		stubbed[string(name)] = true
		stub := rpc.Message{}.WithUint(versionField, field.Value.Get(valueField).Uint(versionField)).With(blockField, nil)
		small = small.With(field.Number, rpc.Message{}.With(keyField, name).With(valueField, stub))
	}
	return small, stubbed, nil
}

// Optional reports whether the provider says that it works without first being
// asked for its schema.
func Optional(reply rpc.Message) bool {
	return reply.Get(capabilitiesField).Uint(optionalField) != 0
}

// Same reports whether two replies describe the same schemas. A provider sends
// the entries of its maps in a different order each time.
func Same(a, b rpc.Message) bool {
	return slices.EqualFunc(sortedFields(a), sortedFields(b), func(a, b rpc.Field) bool { return bytes.Equal(a.Encoded, b.Encoded) })
}

func sortedFields(reply rpc.Message) []rpc.Field {
	fields, _ := reply.Fields()
	slices.SortFunc(fields, func(a, b rpc.Field) int { return bytes.Compare(a.Encoded, b.Encoded) })
	return fields
}
