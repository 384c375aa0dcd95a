package evaluate

import (
	"encoding/base64"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// Functions returns the clients' functions on strings, numbers, collections and
// encodings. None of them looks at a file or at the clock. The caller may add to the map.
func Functions() map[string]function.Function {
	functions := map[string]function.Function{
		"abs":             stdlib.AbsoluteFunc,
		"alltrue":         boolsFunc(false),
		"anytrue":         boolsFunc(true),
		"base64encode":    textFunc(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }),
		"basename":        textFunc(filepath.Base),
		"can":             tryfunc.CanFunc,
		"ceil":            stdlib.CeilFunc,
		"chomp":           stdlib.ChompFunc,
		"chunklist":       stdlib.ChunklistFunc,
		"coalesce":        coalesceFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          stdlib.ConcatFunc,
		"contains":        stdlib.ContainsFunc,
		"dirname":         textFunc(filepath.Dir),
		"distinct":        stdlib.DistinctFunc,
		"element":         stdlib.ElementFunc,
		"endswith":        testFunc(strings.HasSuffix),
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          stdlib.FormatFunc,
		"formatlist":      stdlib.FormatListFunc,
		"join":            stdlib.JoinFunc,
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"length":          lengthFunc,
		"lookup":          lookupFunc,
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"one":             oneFunc,
		"parseint":        stdlib.ParseIntFunc,
		"range":           stdlib.RangeFunc,
		"regex":           stdlib.RegexFunc,
		"regexall":        stdlib.RegexAllFunc,
		"replace":         replaceFunc,
		"reverse":         stdlib.ReverseListFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      setProductFunc,
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           stdlib.SplitFunc,
		"startswith":      testFunc(strings.HasPrefix),
		"strcontains":     testFunc(strings.Contains),
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"title":           stdlib.TitleFunc,
		"tobool":          stdlib.MakeToFunc(cty.Bool),
		"tolist":          stdlib.MakeToFunc(cty.List(cty.DynamicPseudoType)),
		"tomap":           stdlib.MakeToFunc(cty.Map(cty.DynamicPseudoType)),
		"tonumber":        stdlib.MakeToFunc(cty.Number),
		"toset":           stdlib.MakeToFunc(cty.Set(cty.DynamicPseudoType)),
		"tostring":        stdlib.MakeToFunc(cty.String),
		"trim":            stdlib.TrimFunc,
		"trimprefix":      stdlib.TrimPrefixFunc,
		"trimspace":       stdlib.TrimSpaceFunc,
		"trimsuffix":      stdlib.TrimSuffixFunc,
		"try":             tryfunc.TryFunc,
		"upper":           stdlib.UpperFunc,
		"urlencode":       textFunc(url.QueryEscape),
		"values":          stdlib.ValuesFunc,
		"zipmap":          stdlib.ZipmapFunc,
	}
	maps.Copy(functions, decoders(refuse))
	return functions
}

// define makes a function whose result has the type of whatever do returns. It is
// not called with an unknown or a null argument, unless that parameter allows one.
func define(params []function.Parameter, rest *function.Parameter, do func(args []cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params: params, VarParam: rest, Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return do(args) },
	})
}

func stringParams(names ...string) (params []function.Parameter) {
	for _, name := range names {
		params = append(params, function.Parameter{Name: name, Type: cty.String})
	}
	return params
}

var (
	collectionParam = function.Parameter{Name: "collection", Type: cty.DynamicPseudoType}
	anyParam        = function.Parameter{Name: "value", Type: cty.DynamicPseudoType, AllowNull: true, AllowUnknown: true, AllowDynamicType: true}
)

func textFunc(do func(string) string) function.Function {
	return define(stringParams("text"), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.StringVal(do(args[0].AsString())), nil
	})
}

func testFunc(holds func(text, part string) bool) function.Function {
	return define(stringParams("text", "part"), nil, func(args []cty.Value) (cty.Value, error) {
		return cty.BoolVal(holds(args[0].AsString(), args[1].AsString())), nil
	})
}

// boolsFunc makes alltrue, which one false element decides, or anytrue, which one true element does.
func boolsFunc(decisive bool) function.Function {
	return define([]function.Parameter{{Name: "list", Type: cty.List(cty.Bool)}}, nil, func(args []cty.Value) (cty.Value, error) {
		result := cty.BoolVal(!decisive)
		for _, element := range args[0].Elements() {
			if !element.IsKnown() {
				result = cty.UnknownVal(cty.Bool)
			} else if (!element.IsNull() && element.True()) == decisive {
				return cty.BoolVal(decisive), nil
			}
		}
		return result, nil
	})
}

// coalesceFunc also passes over empty strings, which go-cty's own does not.
var coalesceFunc = define(nil, &anyParam, func(args []cty.Value) (cty.Value, error) {
	types := make([]cty.Type, len(args))
	for i, arg := range args {
		types[i] = arg.Type()
	}
	common, _ := convert.UnifyUnsafe(types)
	if common == cty.NilType {
		return cty.NilVal, errors.New("all arguments must have the same type")
	}
	for _, arg := range args {
		if !arg.IsKnown() {
			return cty.DynamicVal, nil
		}
		if !arg.IsNull() && !arg.RawEquals(cty.StringVal("")) {
			return convert.Convert(arg, common)
		}
	}
	return cty.NilVal, errors.New("every argument is null or empty")
})

// lengthFunc also takes strings and objects.
var lengthFunc = define([]function.Parameter{collectionParam}, nil, func(args []cty.Value) (cty.Value, error) {
	switch kind := args[0].Type(); {
	case kind == cty.String:
		return stdlib.Strlen(args[0])
	case kind.IsObjectType():
		return cty.NumberIntVal(int64(len(kind.AttributeTypes()))), nil
	}
	return stdlib.Length(args[0])
})

// lookupFunc takes a null default, or none, and a map of which only some values are known.
var lookupFunc = define([]function.Parameter{collectionParam, {Name: "key", Type: cty.String}}, &anyParam, func(args []cty.Value) (cty.Value, error) {
	kind := args[0].Type()
	if !kind.IsObjectType() && !kind.IsMapType() {
		return cty.NilVal, function.NewArgErrorf(0, "it must be a map")
	}
	switch value, found := args[0].AsValueMap()[args[1].AsString()]; {
	case found:
		return value, nil
	case len(args) == 2:
		return cty.NilVal, function.NewArgErrorf(1, "the map has no such key")
	case kind.IsMapType():
		return convert.Convert(args[2], kind.ElementType())
	}
	return args[2], nil
})

var oneFunc = define([]function.Parameter{collectionParam}, nil, func(args []cty.Value) (cty.Value, error) {
	switch kind := args[0].Type(); {
	case !kind.IsListType() && !kind.IsSetType() && !kind.IsTupleType():
	case !args[0].Length().IsKnown():
		return cty.DynamicVal, nil
	case args[0].LengthInt() == 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	case args[0].LengthInt() == 1:
		return args[0].AsValueSlice()[0], nil
	}
	return cty.NilVal, function.NewArgErrorf(0, "it must be a list or a set of at most one element")
})

// replaceFunc takes a pattern between slashes for a regular expression.
var replaceFunc = define(stringParams("text", "pattern", "replacement"), nil, func(args []cty.Value) (cty.Value, error) {
	if pattern := args[1].AsString(); len(pattern) > 1 && pattern[0] == '/' && pattern[len(pattern)-1] == '/' {
		return stdlib.RegexReplace(args[0], cty.StringVal(pattern[1:len(pattern)-1]), args[2])
	}
	return stdlib.Replace(args[0], args[1], args[2])
})

// setProductFunc leaves unknown a product that would fill the memory.
var setProductFunc = define(nil, &collectionParam, func(args []cty.Value) (cty.Value, error) {
	size := 1
	for _, arg := range args {
		if arg.CanIterateElements() {
			size = min(size*arg.LengthInt(), maxElements+1)
		}
	}
	if size > maxElements {
		return cty.DynamicVal, nil
	}
	return stdlib.SetProduct(args...)
})

// maxElements bounds a collection that evaluation makes.
const maxElements = 100_000
