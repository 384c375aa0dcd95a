package console

import (
	"bufio"
	"io"
	"strings"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Copy is [Stream.Print] for a text of any length.
func (s *Stream) Copy(text io.Reader) { s.copyLines("", text) }

// CopyMarked is [Stream.Copy] with a unit's name before each line.
func (s *Stream) CopyMarked(name string, text io.Reader) {
	s.copyLines("["+usertext.Printable(name)+"]", text)
}

// copyLines holds the console throughout, so that no other unit's line comes between these.
func (s *Stream) copyLines(mark string, text io.Reader) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	out := bufio.NewWriterSize(heldStream{s}, 32<<10)
	defer out.Flush() // a heldStream never fails
	midLine, coloured := false, false
	endLine := func() {
		if coloured && mark != "" {
			_, _ = out.WriteString("\x1b[0m") // or the colour would run into another unit's line
		}
		_ = out.WriteByte('\n')
		midLine, coloured = false, false
	}
	for piece, starts := range transcript.Pieces(text) {
		piece, ends := strings.CutSuffix(piece, "\n")
		plain := transcript.Plain(piece)
		if !s.colour || starts && mark != "" && plain == "" {
			piece = plain // the client ends its output with a colour reset and no line end
		}
		if starts && piece != "" && mark != "" {
			piece = mark + " " + piece
		} else if starts && ends && piece == "" {
			piece = mark
		}
		_, _ = out.WriteString(piece)
		midLine, coloured = midLine || piece != "", coloured || strings.Contains(piece, "\x1b")
		if ends {
			endLine()
		}
	}
	if midLine {
		endLine()
	}
}

// heldStream writes to a stream whose console is already locked.
type heldStream struct{ stream *Stream }

func (h heldStream) Write(data []byte) (int, error) {
	h.stream.write(data)
	return len(data), nil
}
