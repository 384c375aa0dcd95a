//go:build unix

package process

import (
	"errors"
	"io"
	"os/exec"
	"testing"
)

func TestNeverStuckWhenAShelteredProgramsReaderLeaves(t *testing.T) {
	reader, writer := io.Pipe()
	_ = reader.Close()
	cmd := exec.Command("head", "-c", "1000000", "/dev/zero")
	cmd.Stdout = writer
	if exit, err := NewGroup(1).RunSheltered(t.Context(), cmd); exit != 1 || !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %d, %v", exit, err)
	}
}
