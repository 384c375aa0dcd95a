package evaluate

import (
	yaml "github.com/zclconf/go-cty-yaml"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/tfcache/tfcache/internal/userfile"
)

// decoders returns the functions that decode a text, which often is a whole file.
// For one that is past a limit, they give what overLimit makes of the refusal.
func decoders(overLimit func(refusal error) (cty.Value, error)) map[string]function.Function {
	limited := func(decode function.Function, check func(string) error) function.Function {
		return define(stringParams("text"), nil, func(args []cty.Value) (cty.Value, error) {
			if err := check(args[0].AsString()); err != nil {
				return overLimit(err)
			}
			return decode.Call(args)
		})
	}
	return map[string]function.Function{
		"csvdecode":  limited(stdlib.CSVDecodeFunc, userfile.CheckCSV),
		"jsondecode": limited(stdlib.JSONDecodeFunc, userfile.CheckJSON),
		"yamldecode": limited(yaml.YAMLDecodeFunc, userfile.CheckYAML),
	}
}

func refuse(refusal error) (cty.Value, error) { return cty.NilVal, refusal }

// leaveUnknown is for a configuration, which the client does decode. After an
// error, try would go on to a value that the client never uses.
func leaveUnknown(error) (cty.Value, error) { return cty.DynamicVal, nil }
