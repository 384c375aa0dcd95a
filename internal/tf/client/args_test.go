package client

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseArgs(t *testing.T) {
	value := func(name, value string) Flag { return Flag{name, value, true} }
	for _, test := range []struct {
		args string
		env  []string
		want Args
	}{
		{"", nil, Args{Help: true}},
		{"-version", nil, Args{Help: true, FlagsAt: 1}},
		{"init -help", nil, Args{Command: "init", Flags: []Flag{{Name: "help"}}, Help: true, FlagsAt: 1}},
		{"-chdir=a init --upgrade", nil, Args{Chdir: "a", Command: "init", Flags: []Flag{{Name: "upgrade"}}, FlagsAt: 2}},
		{"plan -var a=b -out=p", nil, Args{Command: "plan", Flags: []Flag{value("var", "a=b"), value("out", "p")}, FlagsAt: 1}},
		{"apply p -lock=false -no-color", nil, Args{Command: "apply", Flags: []Flag{{Name: "no-color"}}, Positional: []string{"p", "-lock=false"}, FlagsAt: 1}},
		{"state mv -- -a b", []string{"TF_CLI_ARGS_state_mv=-dry-run", "TF_CLI_ARGS_state=-wrong"},
			Args{Command: "state", Sub: "mv", Flags: []Flag{{Name: "dry-run"}}, Positional: []string{"-a", "b"}, FlagsAt: 2}},
		{"force-unlock id", []string{"TF_CLI_ARGS_force_unlock=-force"}, Args{Command: "force-unlock", Flags: []Flag{{Name: "force"}}, Positional: []string{"id"}, FlagsAt: 1}},
		{"init -var=c", []string{"TF_CLI_ARGS=-lost", "TF_CLI_ARGS=-var 'b b'", "TF_CLI_ARGS_init=-var=a"},
			Args{Command: "init", Flags: []Flag{value("var", "a"), value("var", "b b"), value("var", "c")}, FlagsAt: 1}},
	} {
		got, err := ParseArgs(strings.Fields(test.args), test.env)
		if len(got.Positional) == 0 {
			got.Positional = nil
		}
		if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
			t.Errorf("%q: %v\n%s", test.args, err, diff)
		}
	}
}

func TestParseArgsNamesWhatIsWrong(t *testing.T) {
	if _, err := ParseArgs([]string{"-chdir", "a", "init"}, nil); err == nil || !strings.Contains(err.Error(), "equals sign") {
		t.Errorf("-chdir with a space: %v", err)
	}
	if _, err := ParseArgs([]string{"init"}, []string{"TF_CLI_ARGS_init=-var 'a"}); err == nil || !strings.Contains(err.Error(), "TF_CLI_ARGS_init") {
		t.Errorf("an open quote: %v", err)
	}
}

func TestTheLastMentionOfASwitchWins(t *testing.T) {
	args, err := ParseArgs(strings.Fields("init -upgrade=false -backend=0 -get=false -get -json=T"), []string{"TF_CLI_ARGS=-upgrade"})
	got := []bool{args.Bool("upgrade"), args.Has("upgrade"), args.Off("backend"), args.Off("get"), args.Bool("json"), args.Off("input")}
	if want := []bool{false, true, true, false, true, false}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, want %v (%v)", got, want, err)
	}
}

func TestFoldersFollowChdirAndLinks(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(filepath.Join(top, "deep", "unit"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(filepath.Join(top, "deep", "unit"), filepath.Join(top, "link")); err != nil {
		t.Fatal(err)
	}
	root, data, err := Call{Dir: top, Env: []string{"TF_DATA_DIR=../data"}}.Folders(Args{Chdir: "link"})
	if err != nil || root != filepath.Join(top, "link") || data != filepath.Join(top, "deep", "data") {
		t.Errorf("root %s, data %s, error %v", root, data, err)
	}
}

func FuzzParseArgs(f *testing.F) {
	f.Add("-chdir=a\ninit\n-var\na=b\n--\nx", "-upgrade 'a b'")
	f.Add("state\n\n-\n--", "\"")
	f.Fuzz(func(t *testing.T, lines, extra string) {
		words := strings.Split(lines, "\n")
		args, err := ParseArgs(words, []string{"TF_CLI_ARGS=" + extra})
		if err == nil && args.Command != "" && !strings.HasSuffix(args.Name(), strings.TrimSpace(words[args.FlagsAt-1])) {
			t.Errorf("flags of %q would go after %q", args.Name(), words[args.FlagsAt-1])
		}
	})
}
