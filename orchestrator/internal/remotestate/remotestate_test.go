package remotestate

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// planThatRead is a plan whose prior state has one read, in a module, beside what is no read.
func planThatRead(address, kind, values string) []byte {
	return fmt.Appendf(nil, `{"prior_state":{"values":{"root_module":{
		"resources":[{"address":"a.b","mode":"managed","type":"a","values":{"outputs":1}}],
		"child_modules":[{"child_modules":[{"resources":[{"address":%q,"mode":"data","type":%q,"values":%s}]}]}]}}}}`, address, kind, values)
}

func readOf(t *testing.T, kind, values string) Read {
	t.Helper()
	reads, err := ReadsIn(planThatRead(`module.m["a]\".b"].data.`+kind+`.net[0]`, kind, values))
	if err != nil || len(reads) != 1 || reads[0].Block() != "module.m.data."+kind+".net" {
		t.Fatalf("got %+v, %v", reads, err)
	}
	return reads[0]
}

func spell(name string, value []byte) string { return name + "=" + string(value) }

func TestOnlyTheOutputsThatWereUsedCount(t *testing.T) {
	const then = `{"id":9007199254740992,"other":{"a":1}}`
	for _, test := range []struct {
		used    []string // nil for all
		now     string
		changed []string
	}{
		{[]string{"id"}, then, nil},
		{[]string{"id"}, `{"id":9007199254740992,"new":1}`, nil},
		{[]string{"id"}, `{"id":9007199254740993}`, []string{"id"}},
		{[]string{"id", "other"}, `{}`, []string{"id", "other"}},
		{[]string{"absent"}, then, nil},
		{[]string{"absent"}, `{"absent":""}`, []string{"absent"}},
		{nil, then, nil},
		{nil, `{"id":9007199254740992,"other":{"a":2},"new":1}`, []string{"new", "other"}},
	} {
		for kind, attribute := range map[string]string{"terraform_remote_state": "outputs", "tfe_outputs": "values"} {
			with := func(outputs string) Read { return readOf(t, kind, fmt.Sprintf(`{%q:%s}`, attribute, outputs)) }
			record := Record([]Read{with(then)}, func(string) ([]string, bool) { return test.used, test.used == nil }, spell)
			if got := record[0].Changed(with(test.now), spell); !slices.Equal(got, test.changed) {
				t.Errorf("%s, %+v: got %q", kind, test, got)
			}
		}
	}
}

func TestAReadWhoseOutputsNobodyUsesIsNotRecorded(t *testing.T) {
	read := readOf(t, "terraform_remote_state", `{"outputs":{"id":1}}`)
	if record := Record([]Read{read}, func(string) ([]string, bool) { return nil, false }, spell); record == nil || len(record) > 0 {
		t.Errorf("got %#v", record)
	}
}

func TestAProbeFindsALocalStateFromAnyFolder(t *testing.T) {
	dir, unit := t.TempDir(), t.TempDir()
	read := readOf(t, "terraform_remote_state", `{"backend":"local","config":{"path":"../net/state"},"outputs":{"id":1}}`)
	probe, err := WriteProbe(dir, unit, []Read{read})
	testbed.Must(t, err)
	variables, err := os.ReadFile(filepath.Join(dir, "terraform.tfvars.json"))
	testbed.Must(t, err)
	path, _ := json.Marshal(filepath.Join(filepath.Dir(unit), "net", "state"))
	if !strings.Contains(string(variables), `"path":`+string(path)) {
		t.Errorf("its variables are %s", variables)
	}
	if _, err := probe.Result([]byte(`{}`)); err == nil {
		t.Error("a plan that read nothing passed for one that found no change")
	}
}

func FuzzReadsIn(f *testing.F) {
	f.Add(planThatRead("data.terraform_remote_state.a", "terraform_remote_state", `{"outputs":{"a":null}}`))
	f.Fuzz(func(t *testing.T, plan []byte) {
		reads, _ := ReadsIn(plan)
		for i, used := range Record(reads, func(string) ([]string, bool) { return nil, true }, spell) {
			if len(used.Changed(reads[i], spell)) > 0 {
				t.Error("a read differs from itself")
			}
		}
	})
}
