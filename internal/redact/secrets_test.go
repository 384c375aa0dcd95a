package redact

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreHiddenHoweverAStreamIsDivided(t *testing.T) {
	var secrets Secrets
	secrets.Add("abca", "abca-longer", `quo"te<d`, "first line\nsecond line\n", `{"key":["nested"]}`, "1", "true")
	const (
		text = `abca abca-longer abc "quo\"te<d" "quo\"te\u003cd" second line, nested, 1, true, abca`
		want = `*** *** abc "***" "***" ***, ***, 1, true, ***`
	)
	for size := 1; size <= len(text); size++ {
		var out strings.Builder
		masker := &Masker{Secrets: &secrets, To: &out}
		for piece := range slices.Chunk([]byte(text), size) {
			_, _ = masker.Write(piece)
		}
		masker.Flush()
		if out.String() != want {
			t.Fatalf("in writes of %d bytes: %s", size, &out)
		}
	}
}

func TestAPromptIsNotHeldBack(t *testing.T) {
	var secrets Secrets
	var out strings.Builder
	secrets.Add("hunter2")
	_, _ = (&Masker{Secrets: &secrets, To: &out}).Write([]byte("Enter a value: "))
	if out.String() != "Enter a value: " {
		t.Errorf("got %q", &out)
	}
}
