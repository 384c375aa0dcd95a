package hook

import (
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/tf/client"
)

func TestWhichCommandsAHookRunsFor(t *testing.T) {
	for _, c := range []struct {
		kind, commands, line string
		want                 bool
	}{
		{Before, "", "each", true},
		{Before, "plan", "apply", false},
		{Before, "apply", "destroy", true},
		{After, "destroy", "apply -destroy", true},
		{After, "destroy", "plan -destroy", false},
		{Before, "init", "plan", true},
		{Before, "init", "fmt", false},
		{After, "init", "plan", false},
		{After, "state", "state list", true},
	} {
		args, _ := client.ParseArgs(strings.Fields(c.line), nil)
		if got := (Hook{Kind: c.kind, Commands: strings.Fields(c.commands), Always: c.commands == ""}).RunsFor(args); got != c.want {
			t.Errorf("%+v gave %v", c, got)
		}
	}
}

func TestCredentialsAreReadAsToolsPrintThem(t *testing.T) {
	for _, output := range []string{
		"A=x=$y z\nB=\n",
		"\ufeff# note\r\nexport A='x=$y z'\r\n\r\nexport B=\"\"\r\n",
		` {"A": "x=$y z", "B": ""}`,
	} {
		if got, err := ReadCredentials([]byte(output)); err != nil || !slices.Equal(got.Env(), []string{"A=x=$y z", "B="}) {
			t.Errorf("%q gave %q, %v", output, got, err)
		}
	}
}

func TestOutputThatIsNotCredentialsIsRefusedAndNotQuoted(t *testing.T) {
	for output, want := range map[string]string{
		"A=1\ns3cret\n":          "line 2",
		"A='s3cret\nmore'\n":     "line 1",
		"my s3cret=1":            "line 1",
		`{"A": s3cret}`:          "JSON object",
		`{"s3cret=": "1"}`:       "no environment can hold",
		"TF_WORKSPACE=s3cret":    "cannot set TF_WORKSPACE",
		"TF_CLI_ARGS_apply=-foo": "cannot set TF_CLI_ARGS_apply",
	} {
		if _, err := ReadCredentials([]byte(output)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q gave %v", output, err)
		}
	}
}

func FuzzReadCredentials(f *testing.F) {
	for _, seed := range []string{"A=1\n", "export A='", `{"A":"1"}`, `A="`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		found, err := ReadCredentials(output)
		if err == nil && strings.Contains(strings.Join(found.Env(), ""), "\x00") {
			t.Error("a program could not be started with these")
		}
	})
}
