package transcript

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const (
	refreshing = "\x1b[0m\x1b[1ma.b: Refreshing state... [id=1]\x1b[0m\n\n"
	body       = `  # a.b["x y"] is tainted, so it must be replaced
  # a.c will be replaced, as requested
  # a.d (deposed object 1f) will be destroyed
  # a.e will be updated in-place
  ~ resource "a" "e" {
      ~ text = <<-EOT
          + Plan: 9 to add
            # a.f will be destroyed
            Changes to Outputs:
        EOT
    }

` + "\x1b[1mPlan:\x1b[0m 1 to import, 2 to add, 1 to change, 3 to destroy, 4 to forget.\r\n"
	advice = "\n\x1b[90m────\x1b[0m\n\nSaved the plan to: x\n"
)

// read writes output in small pieces, which divide its lines.
func read(output string) *Reader {
	var r Reader
	for piece := range slices.Chunk([]byte(output), 7) {
		_, _ = r.Write(piece)
	}
	return &r
}

func diffOf(output string) string {
	diff := Diff(io.NewSectionReader(strings.NewReader(output), 0, int64(len(output))))
	if diff == nil {
		return ""
	}
	text, _ := io.ReadAll(diff)
	return string(text)
}

func TestReadChanges(t *testing.T) {
	for output, want := range map[string]Changes{
		refreshing + body + advice: {
			Any: true, Import: 1, Add: 2, Change: 1, Destroy: 3, Forget: 4,
			Updates: []string{"a.e"}, Replaces: []string{`a.b["x y"]`, "a.c"}, Deletes: []string{"a.d (deposed object 1f)"},
		},
		"No changes. All is as it should be.\n\nApply complete! Resources: 0 added, 0 changed, 0 destroyed.\n":          {},
		"Destroy complete! Resources: 2 destroyed.\n":                                                                   {Any: true, Destroy: 2},
		"Plan: 0 to add, 0 to change, 0 to destroy.\n":                                                                  {Any: true}, // a move
		"Changes to Outputs:\n  + a = 1\n":                                                                              {Any: true, Outputs: true, OutputNames: []string{"a"}},
		"the words of some later client\n":                                                                              {Any: true},
		`{"type":"change_summary","changes":{"add":0}}` + "\n" + `{"type":"outputs","outputs":{"a":{"action":"noop"}}}`: {},
	} {
		if diff := cmp.Diff(want, read(output).Changes()); diff != "" {
			t.Errorf("%q: %s", output, diff)
		}
	}
}

func TestDiffKeepsAllOfThePlan(t *testing.T) {
	if got := diffOf(refreshing + body + advice); got != body {
		t.Errorf("got %q", got)
	}
}

func TestReadPlan(t *testing.T) {
	plan := func(actions ...string) []byte {
		for i, list := range actions {
			actions[i] = `{"address":"a.b","mode":"managed","change":{"actions":[` + list + `]}}`
		}
		return []byte(`{"format_version":"1.2","resource_changes":[` + strings.Join(actions, ",") + `]}`)
	}
	address := []string{"a.b"}
	for name, c := range map[string]struct {
		raw  []byte
		want Plan
	}{
		"nothing":                {plan(`"no-op"`), Plan{}},
		"create before destroy":  {plan(`"create","delete"`), Plan{Changes: Changes{Any: true, Add: 1, Destroy: 1, Replaces: address}}},
		"one of two goes":        {plan(`"delete"`, `"no-op"`), Plan{Changes: Changes{Any: true, Destroy: 1, Deletes: address}}},
		"one comes, one changes": {plan(`"create"`, `"update"`), Plan{Changes: Changes{Any: true, Add: 1, Change: 1, Creates: address, Updates: address}}},
		"all go":                 {plan(`"delete"`, `"forget"`), Plan{Changes: Changes{Any: true, Destroy: 1, Forget: 1, Deletes: address}, Teardown: true}},
	} {
		if got, err := ReadPlan(c.raw); err != nil || !cmp.Equal(got, c.want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	for _, notAPlan := range []string{"", "null", `{"format_version":"1.0","values":{}}`, `{"format_version":"2.0","resource_changes":[]}`} {
		if _, err := ReadPlan([]byte(notAPlan)); err == nil {
			t.Errorf("%q passed for a plan that destroys nothing", notAPlan)
		}
	}
}

const framed = "noise\n\x1b[31m╷\x1b[0m\n│ Error: No VPC\n│ \n│   with module.a.data.aws_vpc.b,\n│ Error: only quoted\n╵\nmore noise\n╷\n│ Warning: Old\n╵\n"

func TestReadDiagnostics(t *testing.T) {
	got := read(framed + "\nError: Denied\n\n  with aws_vpc.data,\n").Diagnostics()
	want := []Diagnostic{
		{Title: "No VPC", Text: "Error: No VPC\n\n  with module.a.data.aws_vpc.b,\nError: only quoted"},
		{Warning: true, Title: "Old", Text: "Warning: Old"},
		{Title: "Denied", Text: "Error: Denied\n\n  with aws_vpc.data,"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
	if !got[0].MissingInput() || got[2].MissingInput() {
		t.Error("only a data source's error can be cured by another unit")
	}
}

func FuzzTranscript(f *testing.F) {
	for _, seed := range []string{refreshing + body + advice, framed, `{"type":"diagnostic","diagnostic":{"snippet":null}}`, `{"format_version":"1.0","resource_changes":[null]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		if c := read(output).Changes(); c.Outputs && !c.Any {
			t.Error("outputs change, yet nothing does")
		}
		if !strings.Contains(output, diffOf(output)) {
			t.Error("the diff is not a part of the output")
		}
		if plan, err := ReadPlan([]byte(output)); err == nil && plan.Changes.Destroy > 0 && !plan.Changes.Any {
			t.Error("it destroys, yet changes nothing")
		}
		for _, d := range read(output).Diagnostics() {
			if d.MissingState() && !d.MissingInput() {
				t.Error("a missing state is a missing input")
			}
		}
	})
}
