package plandiff

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func resources(entries ...string) string {
	return `"resource_changes":[` + strings.Join(entries, ",") + `]`
}

// does is an entry of resource_changes. more holds further keys of its change.
func does(address, actions, more string) string {
	return fmt.Sprintf(`{"address":%q,"mode":"managed","change":{"actions":[%s]%s}}`, address, actions, more)
}

func creates(after, unknown string) string {
	return resources(does("a.b", `"create"`, `,"before":null,"after":`+after+`,"after_unknown":`+unknown))
}

func output(actions, more string) string {
	return `"output_changes":{"id":{"actions":[` + actions + `]` + more + `}}`
}

func parse(t *testing.T, keys string) Plan {
	t.Helper()
	plan, err := Parse([]byte(`{"format_version":"1.2",` + keys + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestOnlyWhatWasUnknownMayDiffer(t *testing.T) {
	const moved = `{"address":"a.b","previous_address":%q,"mode":"managed","change":{"actions":["no-op"]}}`
	const call = `"action_invocations":[{"address":"action.a.b","config_values":{"n":%d}}]`
	nothing := resources()
	for name, test := range map[string]struct {
		saved, fresh string
		want         []Difference
	}{
		"the same":                 {creates(`{"n":1}`, `{"id":true}`), creates(`{"n":1}`, `{"id":true}`), nil},
		"no change is left":        {creates(`{}`, `{}`), nothing, nil},
		"a change became a no-op":  {resources(does("a.b", `"update"`, "")), resources(does("a.b", `"no-op"`, `,"after":1`)), nil},
		"unknown became known":     {creates(`{"n":1}`, `{"id":true}`), creates(`{"n":1,"id":"x"}`, `{}`), nil},
		"unknown became null":      {creates(`{}`, `{"id":true}`), creates(`{"id":null}`, `{}`), nil},
		"unknown became an object": {creates(`{}`, `{"tags":true}`), creates(`{"tags":{"a":"b"}}`, `{"tags":{"c":true}}`), nil},
		"unknown deep in a list":   {creates(`{"l":[{"a":1},null]}`, `{"l":[{"b":true},true]}`), creates(`{"l":[{"a":1,"b":2},{}]}`, `{"l":[{},{}]}`), nil},
		"a data source is read":    {nothing, resources(`{"address":"data.a.b","mode":"data","change":{"actions":["read"]}}`), nil},
		"an unknown output":        {output(`"create"`, `,"after_unknown":true`), output(`"create"`, `,"after":"x","after_unknown":false`), nil},
		"the same move":            {resources(fmt.Sprintf(moved, "a.c")), resources(fmt.Sprintf(moved, "a.c")), nil},
		"the same call":            {fmt.Sprintf(call, 1), fmt.Sprintf(call, 1), nil},

		"a known value":           {creates(`{"n":"a"}`, `{}`), creates(`{"n":"b"}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"known became unknown":    {creates(`{"n":"a"}`, `{}`), creates(`{}`, `{"n":true}`), []Difference{{"a.b", OtherValues}}},
		"null became unknown":     {creates(`{"l":[null]}`, `{}`), creates(`{"l":[null]}`, `{"l":[true]}`), []Difference{{"a.b", OtherValues}}},
		"null became an object":   {creates(`{"n":null}`, `{}`), creates(`{"n":{}}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"beside an unknown":       {creates(`{"l":["a",null]}`, `{"l":[false,true]}`), creates(`{"l":["b","c"]}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a longer list":           {creates(`{"l":[null]}`, `{"l":[true]}`), creates(`{"l":["a","b"]}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a list in another order": {creates(`{"l":[1,2]}`, `{}`), creates(`{"l":[2,1]}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a new key":               {creates(`{"m":{}}`, `{}`), creates(`{"m":{"k":null}}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a new unknown key":       {creates(`{"m":{}}`, `{}`), creates(`{"m":{}}`, `{"m":{"k":true}}`), []Difference{{"a.b", OtherValues}}},
		"a lost key":              {creates(`{"m":{"k":1}}`, `{}`), creates(`{"m":{}}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a number became text":    {creates(`{"n":1}`, `{}`), creates(`{"n":"1"}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"a long number":           {creates(`{"n":9007199254740992}`, `{}`), creates(`{"n":9007199254740993}`, `{}`), []Difference{{"a.b", OtherValues}}},
		"another object goes":     {resources(does("a.b", `"delete"`, `,"before":{"id":1}`)), resources(does("a.b", `"delete"`, `,"before":{"id":2}`)), []Difference{{"a.b", OtherValues}}},
		"an output's value":       {output(`"create"`, `,"after":1`), output(`"create"`, `,"after":2`), []Difference{{"output.id", OtherValues}}},
		"a call's values":         {fmt.Sprintf(call, 1), fmt.Sprintf(call, 2), []Difference{{"action.a.b", OtherValues}}},

		"an update became a replacement": {resources(does("a.b", `"update"`, "")), resources(does("a.b", `"delete","create"`, "")), []Difference{{"a.b", OtherAction}}},
		"a replacement's order":          {resources(does("a.b", `"create","delete"`, "")), resources(does("a.b", `"delete","create"`, "")), []Difference{{"a.b", OtherAction}}},
		"a move from elsewhere":          {resources(fmt.Sprintf(moved, "a.c")), resources(fmt.Sprintf(moved, "a.d")), []Difference{{"a.b", OtherAction}}},
		"another import": {
			resources(does("a.b", `"no-op"`, `,"importing":{"id":"x"}`)), resources(does("a.b", `"no-op"`, `,"importing":{"id":"y"}`)),
			[]Difference{{"a.b", OtherAction}},
		},

		"a no-op became an update": {resources(does("a.b", `"no-op"`, "")), resources(does("a.b", `"update"`, "")), []Difference{{"a.b", New}}},
		"an output changes":        {output(`"no-op"`, ""), output(`"update"`, ""), []Difference{{"output.id", New}}},
		"more instances": {
			resources(does("a.b[1]", `"create"`, "")), resources(does("a.b[2]", `"create"`, ""), does("a.b[1]", `"create"`, ""), does("a.b[0]", `"create"`, "")),
			[]Difference{{"a.b[0]", New}, {"a.b[2]", New}},
		},
		"the object goes, not its deposed twin": {
			resources(`{"address":"a.b","deposed":"1f","mode":"managed","change":{"actions":["delete"]}}`), resources(does("a.b", `"delete"`, "")),
			[]Difference{{"a.b", New}},
		},
	} {
		if got := Unreviewed(parse(t, test.saved), parse(t, test.fresh)); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestWithNoSavedPlanEveryChangeIsNew(t *testing.T) {
	if got := Unreviewed(Plan{}, parse(t, creates(`{}`, `true`))); !slices.Equal(got, []Difference{{"a.b", New}}) {
		t.Errorf("got %q", got)
	}
}

func TestOtherJSONIsNoEmptyPlan(t *testing.T) {
	for _, text := range []string{"", "null", "{}", "[]", `{"format_version":"1.2","resource_changes":{}}`} {
		if _, err := Parse([]byte(text)); err == nil {
			t.Errorf("%q passed for a plan", text)
		}
	}
}

func FuzzAPlanCoversItself(f *testing.F) {
	f.Add(`{"format_version":"1.2",` + creates(`{"l":[{"a":1},null]}`, `{"l":[{"b":true},true,true],"m":[]}`) + `}`)
	f.Fuzz(func(t *testing.T, text string) {
		if plan, err := Parse([]byte(text)); err == nil && len(Unreviewed(plan, plan)) > 0 {
			t.Error("it differs from itself")
		}
	})
}

func TestTheDriftOfAPlanThatOnlyRefreshesNeedsAReview(t *testing.T) {
	const gone = `"resource_drift":[{"address":"a.b","mode":"managed","change":{"actions":["delete"]}}]`
	for fields, want := range map[string]int{
		gone: 1,
		gone + `,"resource_changes":[{"address":"a.c","mode":"managed","change":{"actions":["no-op"]}}]`: 0,
	} {
		fresh, err := Parse([]byte(`{"format_version":"1.2",` + fields + "}"))
		if got := Unreviewed(Plan{}, fresh); err != nil || len(got) != want || len(Unreviewed(fresh, fresh)) > 0 {
			t.Errorf("%s: got %v, %v", fields, got, err)
		}
	}
}
