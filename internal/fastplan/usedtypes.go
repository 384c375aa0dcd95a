package fastplan

import (
	"archive/zip"
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tfcache/tfcache/internal/fastplan/schema"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userfile"
)

// escapedLetter matches a letter or an underscore that is written as an escape,
// which would hide a type's name.
var escapedLetter = regexp.MustCompile(`\\(u|U0000)00[4-7]`)

// typesNeeded returns the types that must not be stubbed, or nil if none may be.
//
// It takes every word of the configuration and of a shown plan for a type. That
// finds a type in any kind of block, in moved, removed and import too, and a word
// that is no type does no harm.
func (c command) typesNeeded(needs tfconfig.Needs) (schema.Types, error) {
	types, whole := schema.Types{}, slices.ContainsFunc(partialFlags, c.args.Has)
	for _, dir := range needs.Dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.IsDir() || !c.call.Client.Dialect().IsConfigFile(entry.Name()) {
				continue
			}
			text, err := userfile.ReadRegular(filepath.Join(dir, entry.Name()), userfile.Configuration)
			if err != nil {
				return nil, err
			}
			if err := c.checkForStdin(entry.Name(), text); err != nil {
				return nil, err
			}
			whole = whole || escapedLetter.Match(text)
			_ = addWords(types, bytes.NewReader(text)) // Reading from memory cannot fail.
		}
	}
	// A file that is no zip is an encrypted plan or a state, and may hold any type.
	if plan := c.shownPlan(); whole || plan != "" && addWordsOfPlan(types, c.path(plan)) != nil {
		return nil, nil
	}
	return types, nil
}

// addWordsOfPlan reads the configuration and the states that a plan file holds.
func addWordsOfPlan(types schema.Types, path string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return err
	}
	defer archive.Close()
	for _, file := range archive.File {
		content, err := file.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(addWords(types, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

// longestType is well above the longest name of a real type.
const longestType = 200

// addWords adds each run of the characters that a type's name can have.
func addWords(types schema.Types, text io.Reader) error {
	var word []byte
	for letters := bufio.NewReader(text); ; {
		letter, err := letters.ReadByte()
		if err == nil && inName(letter) {
			word = append(word[:min(len(word), longestType)], letter)
			continue
		}
		if len(word) <= longestType && !types[string(word)] {
			types[string(word)] = true
		}
		word = word[:0]
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func inName(letter byte) bool {
	return letter == '_' || letter == '-' || letter >= 0x80 ||
		'0' <= letter && letter <= '9' || 'a' <= letter && letter <= 'z' || 'A' <= letter && letter <= 'Z'
}
