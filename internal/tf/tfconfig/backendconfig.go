package tfconfig

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/internal/userpath"
)

// BackendConfig returns the settings that -backend-config values give, each a
// "name=value" or a file whose path starts from root. A later one wins. If a file
// cannot be read, the error comes with all the other settings.
func BackendConfig(root string, values []string) (settings Arguments, err error) {
	settings = Arguments{}
	for _, value := range values {
		if name, text, assigns := strings.Cut(value, "="); assigns {
			settings[name] = assignedSetting(text)
		} else if value != "" {
			inFile, readErr := ReadValues(userpath.From(root, value))
			maps.Copy(settings, inFile)
			err = errors.Join(err, readErr)
		}
	}
	return settings, err
}

// BackendConfigNames returns the names of the settings in [BackendConfig]. A file
// that cannot be read is for the client to report.
func BackendConfigNames(root string, values []string) []string {
	settings, _ := BackendConfig(root, values)
	return slices.Sorted(maps.Keys(settings))
}

// assignedSetting reads the value in "name=value". The client parses it only if the
// backend takes an object or a list there, and no other value starts like one.
func assignedSetting(text string) hcl.Expression {
	if strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		if expr, diags := userfile.ParseExpression([]byte(text), ""); !diags.HasErrors() {
			return expr
		}
	}
	return hcl.StaticExpr(cty.StringVal(text), hcl.Range{})
}

// ReadValues reads a var file or a backend's file. Their values are constants, and
// a string in JSON is no template. The error never quotes the file, which may hold secrets.
func ReadValues(path string) (Arguments, error) {
	text, err := userfile.ReadRegular(path, userfile.Configuration)
	if err != nil {
		return nil, err
	}
	name := path
	if strings.HasPrefix(strings.TrimSpace(string(text)), "{") {
		name += ".json"
	}
	file, diags := userfile.ParseHCL(text, name)
	values := bodyArguments(file.Body)
	for key, expr := range values {
		value, valueDiags := userfile.Evaluate(expr, nil)
		if valueDiags.HasErrors() {
			value = cty.DynamicVal
		}
		values[key] = hcl.StaticExpr(value, expr.Range())
	}
	if diags.HasErrors() {
		return values, fmt.Errorf("%s is not valid", path)
	}
	return values, nil
}
