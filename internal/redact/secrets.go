package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// Mask is what stands in the place of a secret.
	Mask = "***"
	// shortestSecret keeps a value like "1" from making all other text unreadable.
	shortestSecret = 4
)

// Secrets are values to hide wherever they appear. The zero value has none.
// It may be read concurrently, but not while a secret is added.
type Secrets struct {
	values   []string // the longest first, since one may hold another
	replacer *strings.Replacer
}

// Add takes values, in each form in which a client prints one: line by line,
// escaped in a string, and as the parts of a JSON document.
func (s *Secrets) Add(values ...string) {
	for _, value := range values {
		s.values = append(s.values, spellings(value)...)
	}
	s.values = slices.DeleteFunc(s.values, func(value string) bool {
		return len(value) < shortestSecret || value == "true" || value == "false"
	})
	slices.SortFunc(s.values, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	s.values = slices.Compact(s.values)
	var pairs []string
	for _, value := range s.values {
		pairs = append(pairs, value, Mask)
	}
	s.replacer = strings.NewReplacer(pairs...)
}

// With returns a copy that hides these values too.
func (s *Secrets) With(values ...string) *Secrets {
	both := &Secrets{values: slices.Clone(s.values)}
	both.Add(values...)
	return both
}

func spellings(value string) (found []string) {
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		inJSON, _ := json.Marshal(line) // it cannot fail on a string
		inGo := strconv.Quote(line)
		found = append(found, line, string(inJSON[1:len(inJSON)-1]), inGo[1:len(inGo)-1])
	}
	if strings.ContainsAny(value, "{[") {
		for _, leaf := range LeavesOfJSON([]byte(value)) {
			found = append(found, spellings(leaf)...)
		}
	}
	return found
}

// LeavesOfJSON returns the strings and numbers in a JSON text, or none if it is not one.
func LeavesOfJSON(text []byte) []string {
	var document any
	if json.Unmarshal(text, &document) != nil {
		return nil
	}
	return Leaves(document)
}

// Leaves returns the strings and numbers in a decoded JSON value.
func Leaves(value any) (leaves []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case json.Number:
		return []string{value.String()}
	case float64:
		return []string{strconv.FormatFloat(value, 'f', -1, 64)}
	case []any:
		for _, element := range value {
			leaves = append(leaves, Leaves(element)...)
		}
	case map[string]any:
		for _, element := range value {
			leaves = append(leaves, Leaves(element)...)
		}
	}
	return leaves
}

// Any reports whether there is something to hide.
func (s *Secrets) Any() bool { return len(s.values) > 0 }

// Hide returns text with a [Mask] for each secret.
func (s *Secrets) Hide(text string) string {
	if !s.Any() {
		return text
	}
	return s.replacer.Replace(text)
}

// Masker hides secrets in a stream, however its writes divide them.
type Masker struct {
	Secrets *Secrets
	To      io.Writer
	held    []byte // it may be the start of a secret
}

func (m *Masker) Write(data []byte) (int, error) {
	if !m.Secrets.Any() {
		return m.To.Write(data)
	}
	text := slices.Concat(m.held, data)
	cut := m.Secrets.safeCut(text)
	m.held = text[cut:]
	_, err := io.WriteString(m.To, m.Secrets.Hide(string(text[:cut])))
	return len(data), err
}

// Flush writes what was held back, at the end of the stream.
func (m *Masker) Flush() {
	if len(m.held) > 0 {
		_, _ = io.WriteString(m.To, m.Secrets.Hide(string(m.held))) // an earlier Write has reported a stream that fails
		m.held = nil
	}
}

// safeCut returns the last offset in text that divides no secret, whatever text follows.
func (s *Secrets) safeCut(text []byte) int {
	cut := len(text)
	for moved := true; moved; {
		moved = false
		for _, value := range s.values {
			secret := []byte(value)
			for at := max(0, cut-len(secret)+1); at < cut; at++ {
				if bytes.HasPrefix(text[at:], secret) || bytes.HasPrefix(secret, text[at:]) {
					cut, moved = at, true
				}
			}
		}
	}
	return cut
}
