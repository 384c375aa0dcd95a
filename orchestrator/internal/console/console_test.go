package console

import (
	"io"
	"strings"
	"testing"
)

func TestLinesAreMarkedWhole(t *testing.T) {
	var out strings.Builder
	stream := New(&out, io.Discard, nil).Out
	long := strings.Repeat("x", 200_000)
	stream.CopyMarked("a\nb", strings.NewReader("one\n\n\x1b[1mtwo\x1b[0m\n"+long+"\nthree"))
	stream.CopyMarked("a", strings.NewReader("\x1b[0m"))
	if want := strings.ReplaceAll("@ one\n@\n@ two\n@ "+long+"\n@ three\n", "@", `["a\nb"]`); out.String() != want {
		t.Errorf("got %.100q", out.String())
	}
}

func TestStatusGivesWayToOutputAndPrompts(t *testing.T) {
	var screen strings.Builder
	c := New(&screen, &screen, nil)
	c.Out.Terminal = true
	c.draw("status")
	_, _ = io.WriteString(c.Out, "Enter a value: ")
	c.draw("not here")
	if want := eraseLine + "status" + eraseLine + "Enter a value: "; screen.String() != want {
		t.Errorf("got %q", screen.String())
	}
}

func TestFit(t *testing.T) {
	for text, want := range map[string]string{"abcde": "abcde", "abcdef": "abcd…", "日本語": "日本…", "é": "é"} {
		if got := fit(text, 5); got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}
