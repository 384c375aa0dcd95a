package report

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/tf/transcript"
)

func render(t *testing.T, name string, results ...*Result) string {
	t.Helper()
	format, err := Format(name)
	if err != nil {
		t.Fatal(err)
	}
	raw, err := format(Run{Command: "plan", Results: results})
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

func TestNamesStayTextAndValuesStayOut(t *testing.T) {
	result := &Result{
		Name: "=a|`b`,\"c\"", Outcome: Skipped, Reason: "<b>@team</b> failed",
		Diff: io.NewSectionReader(strings.NewReader("s3cret"), 0, 6), Diagnostics: []transcript.Diagnostic{{Title: "s3cret", Text: "s3cret"}},
	}
	for _, name := range []string{"r.json", "r.CSV", "r.md"} {
		if text := render(t, name, result); strings.Contains(text, "s3cret") {
			t.Errorf("%s holds the client's words:\n%s", name, text)
		}
	}
	if rows, err := csv.NewReader(strings.NewReader(render(t, "r.csv", result))).ReadAll(); err != nil || rows[1][0] != "'"+result.Name {
		t.Errorf("got %q, %v", rows, err)
	}
	if text, want := render(t, "r.md", result), "| `` =a\\|`b`,\"c\" `` |  | |  | skipped: \\<b\\>@<!-- -->team\\</b\\> failed |\n"; !strings.HasSuffix(text, want) {
		t.Errorf("got %s\nwant %s", text, want)
	}
}

func TestMarkdownFitsACommentAndKeepsWhatDestroys(t *testing.T) {
	var results []*Result
	for i := range 5000 {
		results = append(results, &Result{Name: fmt.Sprint("unit", i), Outcome: Succeeded, Changes: &transcript.Changes{Any: true, Add: 1, Destroy: i / 4999}})
	}
	if text := render(t, "r.md", results...); len(text) > 65536 || !strings.Contains(text, "`unit4999`") || !strings.HasSuffix(text, "more did not fit.\n") {
		t.Errorf("%d bytes, ending %q", len(text), text[len(text)-80:])
	}
}

func TestAttentionFoldsToTheWidth(t *testing.T) {
	run := Run{Results: []*Result{
		{Name: "quiet", Outcome: Succeeded, Changes: &transcript.Changes{}},
		{Name: "prod/db", Outcome: Succeeded, Changes: &transcript.Changes{Any: true, Add: 1, Change: 2, Destroy: 1, Replaces: []string{"aws_db_instance.main"}}},
	}}
	for width, want := range map[int]string{
		0:  "prod/db  +1 ~2 -1  replaces aws_db_instance.main\n",
		40: "prod/db  +1 ~2 -1  replaces\n         aws_db_instance.main\n",
	} {
		if got := transcript.Plain(run.UnitLines(width)); got != want {
			t.Errorf("at width %d: %q", width, got)
		}
	}
}

func TestCriticalPathAndTraceRows(t *testing.T) {
	start := time.Unix(100, 0)
	ran := func(name string, from, to time.Duration, after ...*Result) *Result {
		return &Result{Name: name, Started: start.Add(from * time.Second), Ended: start.Add(to * time.Second), After: after}
	}
	net, dns := ran("net", 0, 3), ran("dns", 0, 1)
	run := Run{Started: start, Results: []*Result{net, dns, ran("slow", 1, 5), ran("app", 3, 5, dns, &Result{After: []*Result{net}}), {Name: "skipped"}}}
	if text := transcript.Plain(run.Timings()); !strings.HasSuffix(text, "Critical path: 5.0s\n    3.0s  net\n    2.0s  app\n") {
		t.Error(text)
	}
	var trace struct{ TraceEvents []struct{ Ts, Dur, Tid int } }
	raw, err := run.Trace()
	if err != nil || json.Unmarshal(raw, &trace) != nil {
		t.Fatal(err, string(raw))
	}
	if diff := cmp.Diff("[{0 3000000 1} {0 1000000 2} {1000000 4000000 2} {3000000 2000000 1}]", fmt.Sprint(trace.TraceEvents)); diff != "" {
		t.Error(diff)
	}
}
