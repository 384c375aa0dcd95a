package transcript

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"strings"
)

// pieceSize is the most of a line that [Pieces] holds at a time.
const pieceSize = 64 << 10

// Plain removes the client's colours.
func Plain(text string) string {
	if !strings.Contains(text, "\x1b") {
		return text
	}
	var plain strings.Builder
	plain.Grow(len(text))
	for {
		before, after, found := strings.Cut(text, "\x1b[")
		plain.WriteString(before)
		if !found {
			return plain.String()
		}
		var isColour bool
		if text, isColour = strings.CutPrefix(strings.TrimLeft(after, "0123456789;"), "m"); !isColour {
			plain.WriteString("\x1b[")
			text = after
		}
	}
}

func plainLine(line string) string { return strings.TrimRight(Plain(line), "\r\n") }

// Pieces yields each line of text with its line end. A long line comes in
// several pieces, and starts is set only for its first. No colour code is divided.
func Pieces(text io.Reader) iter.Seq2[string, bool] {
	return func(yield func(piece string, starts bool) bool) {
		scanner := bufio.NewScanner(text)
		scanner.Buffer(nil, pieceSize)
		scanner.Split(splitPiece)
		for starts := true; scanner.Scan(); {
			piece := scanner.Text()
			if !yield(piece, starts) {
				return
			}
			starts = strings.HasSuffix(piece, "\n")
		}
	}
}

func splitPiece(data []byte, atEnd bool) (advance int, piece []byte, _ error) {
	const longestColour = 32
	switch end := bytes.IndexByte(data, '\n') + 1; {
	case end > 0:
		advance = end
	case len(data) >= pieceSize:
		advance = len(data)
		if escape := bytes.LastIndexByte(data, '\x1b'); escape >= len(data)-longestColour {
			advance = escape
		}
	case atEnd && len(data) > 0:
		advance = len(data)
	default:
		return 0, nil, nil
	}
	return advance, data[:advance], nil
}
