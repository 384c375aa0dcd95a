package evaluate

import (
	"maps"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/tfcache/tfcache/internal/tf/tfconfig"
)

// maxTurns bounds the turns of the loops around one expression. A loop that
// would pass it is treated as one that is not known.
const maxTurns = 10_000

// turn is one turn of a loop.
type turn struct{ key, value cty.Value }

// Repeat returns a scope for each turn of loops that are one inside another. A
// loop over something unknown has one turn, whose key and value are unknown.
func (s Scope) Repeat(loops []tfconfig.Loop) []Scope {
	scopes := []Scope{s}
	for _, loop := range loops {
		var inner []Scope
		for _, outer := range scopes {
			over := outer.Value(loop.Over)
			turns, _ := turnsOf(loop.Kind, over.Value, maxTurns/len(scopes))
			for _, turn := range turns {
				inner = append(inner, outer.inTurn(loop, over, turn))
			}
		}
		scopes = inner
	}
	return scopes
}

func turnsOf(kind tfconfig.LoopKind, over cty.Value, limit int) (turns []turn, known bool) {
	unknownTurn := []turn{{cty.DynamicVal, cty.DynamicVal}}
	switch {
	case !over.IsKnown() || over.IsNull():
		return unknownTurn, false
	case kind == tfconfig.Count:
		var count int
		if number, err := convert.Convert(over, cty.Number); err != nil || gocty.FromCtyValue(number, &count) != nil || count > limit {
			return unknownTurn, false
		}
		for index := range count {
			turns = append(turns, turn{key: cty.NumberIntVal(int64(index))})
		}
	case !over.CanIterateElements() || over.LengthInt() > limit:
		return unknownTurn, false
	default:
		for key, value := range over.Elements() {
			turns = append(turns, turn{key, value})
		}
	}
	return turns, !over.Type().IsSetType() || over.IsWhollyKnown()
}

func (s Scope) inTurn(loop tfconfig.Loop, over Result, t turn) Scope {
	over.Failed = false
	names := map[string]Result{}
	maps.Copy(names, s.names)
	switch loop.Kind {
	case tfconfig.Count:
		names["count"] = over.with(cty.ObjectVal(map[string]cty.Value{"index": t.key}))
	case tfconfig.ForEach:
		names[loop.ValueName] = over.with(cty.ObjectVal(map[string]cty.Value{"key": t.key, "value": t.value}))
	case tfconfig.For:
		names[loop.KeyName], names[loop.ValueName] = over.with(t.key), over.with(t.value)
	}
	s.names = names
	return s
}
