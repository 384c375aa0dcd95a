package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Choice is a flag value that takes one of a few words, in any letter case.
// The first word is the default.
func Choice[T ~string](target *T, words ...T) pflag.Value {
	*target = words[0]
	c := choice[T]{target: target}
	for _, word := range words {
		c.words = append(c.words, string(word))
	}
	return c
}

type choice[T ~string] struct {
	target *T
	words  []string
}

func (c choice[T]) String() string { return string(*c.target) }
func (c choice[T]) Type() string   { return strings.Join(c.words, "|") }

func (c choice[T]) Set(text string) error {
	if !c.takes(text) {
		return fmt.Errorf("%q is not one of %s", text, strings.Join(c.words, ", "))
	}
	*c.target = T(wordOf(text))
	return nil
}

func (c choice[T]) takes(text string) bool { return slices.Contains(c.words, wordOf(text)) }

func wordOf(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
