package transcript

import (
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/redact"
)

func TestAnApplyHasBegunUnlessItsOutputShowsOtherwise(t *testing.T) {
	const warning = "\nWarning: Provider development overrides are in effect\n\nThe following are set.\n"
	for output, onlyPlanned := range map[string]bool{
		"":                      true,
		refreshing:              true,
		refreshing + framed[6:]: false, // it has a line that is in no diagnostic
		warning + refreshing:    true,
		"ephemeral.a.b: Opening...\nephemeral.a.b: Closing complete after 0s\n":                          true,
		refreshing + "Terraform planned the following actions, but then encountered a problem:\n" + body: true,
		`{"type":"version"}` + "\n" + `{"type":"apply_start","hook":{"action":"read"}}`:                  true,
		`{"type":"apply_start","hook":{"action":"create"}}`:                                              false,
		`{"type":"change_summary"}`:    false,
		refreshing + body:              false,
		"a.b: Creating...\n":           false,
		warning + "a.b: Creating...\n": false,
		"a.b: Creating...\na.b (local-exec): Planning failed. So says a script\n": false,
		"Running apply in HCP Terraform.\n":                                       false,
	} {
		if got := read(output).OnlyPlanned(); got != onlyPlanned {
			t.Errorf("%q gave %v", output, got)
		}
	}
}

func TestTheRestOfALongLineNeverPassesForALine(t *testing.T) {
	for _, size := range []int{pieceSize, longestLine} {
		long := "      + text = " + strings.Repeat("x", size-15) + "Changes to Outputs:\n"
		output := "  # a.b will be created\n" + long + "Plan: 1 to add, 0 to change, 0 to destroy.\n"
		if changes := read(output).Changes(); changes.Outputs || changes.Add != 1 {
			t.Errorf("got %+v", changes)
		}
		if diffOf(refreshing+output+advice) != output {
			t.Error("the diff is not the plan")
		}
	}
	if !read(`{"@message":"Outputs: 1","outputs":{"a":"` + strings.Repeat("x", longestLine) + `"},"type":"outputs"}`).Changes().Outputs {
		t.Error("outputs that are too long to read passed for unchanged")
	}
}

func TestPiecesDivideNoColour(t *testing.T) {
	var plain strings.Builder
	start := strings.Repeat("x", pieceSize-2)
	for piece := range Pieces(strings.NewReader(start + "\x1b[31mred\x1b[0m \x1b[K\n")) {
		plain.WriteString(Plain(piece))
	}
	if got := strings.TrimPrefix(plain.String(), start); got != "red \x1b[K\n" {
		t.Errorf("got %.40q", got)
	}
}

func TestAnExcerptHoldsThePlanAndNothingElse(t *testing.T) {
	var secrets redact.Secrets
	secrets.Add("hunter2")
	const plan = "  # a.b will be created\n      + copy = \"hunter2\"\n\nPlan: 1 to add.\n\nChanges to Outputs:\n  + a = 1"
	for _, after := range []string{advice, "\n╷\n│ Warning: Old\n", "a.b: Creating...\n  indented\n", "\nDo you want to perform these actions?\n"} {
		got := Excerpt(strings.NewReader(refreshing+"Symbols:\n  + create\n\n"+plan+"\n"+after), &secrets, 1000)
		if want := strings.ReplaceAll(plan, "hunter2", "***"); got != want {
			t.Errorf("before %q: got %q", after, got)
		}
	}
}

func TestSensitiveValuesAreFoundWhereverThePlanMarksThem(t *testing.T) {
	plan, err := ReadPlan([]byte(`{"format_version":"1.2",
		"variables":{"v":{"value":{"k":"variable"}},"open":{"value":"public"}},
		"configuration":{"root_module":{"variables":{"v":{"sensitive":true},"open":{}}}},
		"prior_state":{"format_version":"1.0","values":{"root_module":{"child_modules":[{"resources":[{"values":{"a":"data"},"sensitive_values":{"a":true}}]}]}}},
		"output_changes":{"o":{"actions":["create"],"after":1234,"after_sensitive":true}},
		"resource_changes":[{"change":{"actions":["update"],
			"before":{"a":"old","b":"public"},"before_sensitive":{"a":true},
			"after":{"l":["public","new"]},"after_sensitive":{"l":[false,true]}}}]}`))
	if want := []string{"1234", "data", "new", "old", "variable"}; err != nil || !slices.Equal(plan.Sensitive, want) {
		t.Errorf("got %q, %v", plan.Sensitive, err)
	}
}

func TestTheDataSourcesThatAPlanReadsAreFoundInEveryFormOfOutput(t *testing.T) {
	var r Reader
	_, _ = r.Write([]byte("\x1b[0m\x1b[1mmodule.m[\"a: b\"].data.x.coloured: Reading...\x1b[0m\x1b[0m\n" +
		"data.x.plain: Reading... [id=1]\r\nx.managed: Refreshing state... [id=1]\n      data.x.quoted: Reading...\n" +
		`{"type":"apply_start","hook":{"resource":{"addr":"data.x.event"},"action":"read"}}`))
	if got, want := r.DataSourcesRead(), []string{`module.m["a: b"].data.x.coloured`, "data.x.plain", "data.x.event"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
