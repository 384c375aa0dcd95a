package registry

import (
	"encoding/json"
	"maps"
	"strings"
)

// object is a JSON object whose values are left as they came.
type object map[string]json.RawMessage

// editObject sets fields of a JSON object, and drops those set to nil. It
// matches names in any letter case, as the clients' decoder does.
func editObject(raw []byte, edits object) []byte {
	var fields object
	if json.Unmarshal(raw, &fields) != nil || fields == nil {
		fields = object{}
	}
	for name, value := range edits {
		maps.DeleteFunc(fields, func(have string, _ json.RawMessage) bool { return strings.EqualFold(have, name) })
		if value != nil {
			fields[name] = value
		}
	}
	return encode(fields)
}

// encode marshals a value of a type for which that cannot fail.
func encode[T string | object | map[string]string | []wirePlatform | []json.RawMessage](value T) json.RawMessage {
	raw, _ := json.Marshal(value)
	return raw
}
