package console

import (
	"bytes"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Mark puts a unit's name before each line of text.
func Mark(name, text string) string {
	var marked strings.Builder
	mark := "[" + usertext.Printable(name) + "]"
	for line := range strings.Lines(text) {
		if transcript.Plain(line) == "" { // the client ends its output with a colour reset and no line end
			continue
		}
		marked.WriteString(mark)
		line = strings.TrimSuffix(line, "\n")
		if transcript.Plain(line) != "" {
			marked.WriteString(" " + line)
			if strings.Contains(line, "\x1b") {
				marked.WriteString("\x1b[0m") // or the colour would run into another unit's line
			}
		}
		marked.WriteByte('\n')
	}
	return marked.String()
}

// Lines is a writer that hands on only whole lines, however long.
type Lines struct {
	Emit    func(text string)
	partial []byte
}

func (l *Lines) Write(data []byte) (int, error) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if end > 0 {
		l.Emit(string(l.partial) + string(data[:end]))
		l.partial = nil
	}
	l.partial = append(l.partial, data[end:]...)
	return len(data), nil
}

// Flush hands on a last line that has no end.
func (l *Lines) Flush() {
	if len(l.partial) > 0 {
		l.Emit(string(l.partial))
		l.partial = nil
	}
}
