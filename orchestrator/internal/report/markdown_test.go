package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

func changing(name, diff string) *Result {
	return &Result{Name: name, Outcome: Succeeded, Excerpt: diff, Changes: &transcript.Changes{Any: true, Add: 1, Change: 1, Creates: []string{"a.new"}, Updates: []string{"a.old"}}}
}

func TestReportsNameResourcesRemovedUnitsProvidersAndFailures(t *testing.T) {
	run := Run{Command: "plan", Removed: []Removed{{"net@dev", "destroy it"}}, Results: []*Result{
		changing("app", ""),
		{Name: "db", Outcome: Failed, Reason: "plan exited 1", Failure: "credentials"},
		{Name: "dns", Outcome: Succeeded, Changes: &transcript.Changes{}, Providers: []ProviderMove{{"acme/widget", "1.0.0", "1.1.0"}}},
	}}
	for name, wanted := range map[string][]string{
		"r.md":   {"creates `a.new`; updates `a.old`", "- `net@dev`, which this destroys: `destroy it`", "moves `acme/widget` from 1.0.0 to 1.1.0", "failed: plan exited 1 (credentials)"},
		"r.json": {`"creates"`, `"a.old"`, `"name": "net@dev"`, `"to": "1.1.0"`, `"failure": "credentials"`},
		"r.csv":  {"net@dev,,removed"},
	} {
		format, _ := Format(name)
		text, _ := format(run)
		for _, want := range wanted {
			if !strings.Contains(string(text), want) {
				t.Errorf("%s lacks %q:\n%s", name, want, text)
			}
		}
	}
}

func TestADiffCannotLeaveItsFold(t *testing.T) {
	const diff = "  + text = <<-EOT\n````\n</details> @team\n"
	text := Run{Results: []*Result{changing("</code><b>", diff)}}.Markdown()
	if want := "<details><summary><code>&lt;/code&gt;&lt;b&gt;</code> +1 ~1 -0</summary>\n\n`````text\n" + diff + "\n`````\n\n</details>\n"; !strings.HasSuffix(text, want) {
		t.Errorf("got %s", text)
	}
}

func TestDiffsShareACommentAndAShortOneStaysWhole(t *testing.T) {
	for _, long := range []int{1, 5, 100, 3000} {
		results := []*Result{changing("short", "  # all of it")}
		for i := range long {
			results = append(results, changing(fmt.Sprint("unit", i), strings.Repeat("      + é = \"```\"\n", 5000)))
		}
		text := Run{Results: results}.Markdown()
		folds := strings.Count(text, "<details>")
		if len(text) > 65536 || folds != strings.Count(text, "`\n\n</details>") || !strings.Contains(text, "did not fit") {
			t.Errorf("with %d long diffs: %d bytes, %d folds", long, len(text), folds)
		}
		if long <= 100 && (!strings.Contains(text, "  # all of it\n```\n") || folds < min(long+1, 50)) {
			t.Errorf("with %d long diffs: %d folds, or the short one is cut", long, folds)
		}
	}
}

func TestNoNameCanSetAnotherOutput(t *testing.T) {
	run := Run{Command: "plan", Exit: 1, Results: []*Result{changing("a\nexit_code=0", ""), {Name: "b", Outcome: Failed}}}
	want := `exit_code=1
has_changes=true
add=1
change=1
destroy=0
changed_units=["a\nexit_code=0"]
failed_units=["b"]
held_back_units=[]
removed_units=[]
summary=plan: 2 units in 0.00s: 1 changed, 1 failed
`
	if got := run.ActionsOutputs(); got != want {
		t.Errorf("got %s", got)
	}
}

func TestTheKindOfAFailure(t *testing.T) {
	for output, want := range map[string]Failure{
		"Error: Error acquiring the state lock\n\nConditionalCheckFailedException":      "state lock",
		"Error: Error acquiring the state lock\n\nAccessDenied":                         "credentials",
		"Error: Failed to get existing workspaces\n\ndial tcp: connection refused":      "network",
		"Error: Backend configuration changed":                                          "backend",
		"Error: Unsupported argument\n\n  on main.tf line 2:\n 2: forbidden = 1":        "configuration",
		"Error: No value for required variable\n\n  on main.tf line 1:":                 "variable",
		"Error: Failed to query available provider packages":                            "installation",
		"Error: local-exec provisioner error\n\n  with a.b,\n  on main.tf line 1":       "provisioner",
		"Error: creating it: in use\n\n  with a.b,\n  on main.tf line 1":                "resource",
		"Error: Resource precondition failed\n\n  on main.tf line 5, in resource \"a\"": "check",
		"Warning: Unauthorized\n\nError: s3cret":                                        OtherError,
	} {
		var reader transcript.Reader
		_, _ = reader.Write([]byte(output))
		if got := FailureIn(reader.Diagnostics()); got != want {
			t.Errorf("%q gave %q", output, got)
		}
	}
}
