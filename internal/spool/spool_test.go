package spool

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/iotest"
)

func TestTextsThatShareAFileReadBackWhole(t *testing.T) {
	parent := t.TempDir()
	for name, c := range map[string]struct {
		scratch  func() (string, error)
		inMemory bool
	}{
		"with a disk": {func() (string, error) { return os.MkdirTemp(parent, "") }, false},
		"with none":   {func() (string, error) { return "", errors.New("no space left") }, true},
	} {
		file := NewFile(c.scratch)
		texts, want := []*Text{file.NewText(), file.NewText()}, make([][]byte, 2)
		for i := range 60 {
			piece := bytes.Repeat(fmt.Appendf(nil, "%d,", i), i*37)
			want[i%2] = append(want[i%2], piece...)
			_, _ = texts[i%2].Write(piece)
		}
		for i, text := range texts {
			if err := iotest.TestReader(text.Section(7, text.Len()), want[i][7:]); err != nil {
				t.Errorf("%s: %.200v", name, err)
			}
			if inMemory := len(text.tail) >= chunkSize; inMemory != c.inMemory {
				t.Errorf("%s: %d bytes are in memory", name, len(text.tail))
			}
		}
		file.Close()
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%s: %v is left", name, left)
		}
	}
}
