package usertext

import (
	"os/exec"
	"testing"
)

func TestDecode(t *testing.T) {
	for name, raw := range map[string]string{
		"clean":  "é\nb\n",
		"crlf":   "é\r\nb\r\n",
		"cr":     "é\rb\r",
		"bom":    "\xef\xbb\xbfé\nb\n",
		"utf-16": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00",
	} {
		if got, err := Decode([]byte(raw)); err != nil || string(got) != "é\nb\n" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestShellLineSurvivesAShell(t *testing.T) {
	line := ShellLine("printf", "[%s]", "a b", "it's", "$(echo x)", "", "*")
	got, err := exec.CommandContext(t.Context(), "sh", "-c", line).Output()
	if want := "[a b][it's][$(echo x)][][*]"; err != nil || string(got) != want {
		t.Errorf("%s printed %q, %v; want %q", line, got, err, want)
	}
}

func TestPrintable(t *testing.T) {
	if got := Printable("café") + Printable("a\x1b[2J"); got != `café"a\x1b[2J"` {
		t.Errorf("got %s", got)
	}
}
