// Package settings gives every flag its two other spellings: the environment
// variable TFCACHE_<FLAG>, and a key in the HCL file that --config names, or
// else in the user's own. The command line beats the environment, which beats the file.
package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tfcache/tfcache/internal/userfile"
)

// ConfigFlag is the flag that names the file.
const ConfigFlag = "config"

// EnvName is a flag's environment variable.
func EnvName(flag string) string { return "TFCACHE_" + strings.ToUpper(KeyName(flag)) }

// KeyName is a flag's key in the file.
func KeyName(flag string) string { return strings.ReplaceAll(flag, "-", "_") }

// Sources is where one command's settings come from.
type Sources struct {
	// Default is the file to read if --config names none. It need not exist.
	Default string

	typed  map[string][]string // by flag: what the command line gave
	places map[string]string   // by flag: the variable or the line that last gave its value
	getenv func(string) string
	known  []*pflag.Flag
	pipes  userfile.Pipes[map[string]setting]
}

// New notes which of the parsed flags were typed. Known lists the flags of all
// commands, since one file may serve several.
func New(parsed *pflag.FlagSet, getenv func(string) string, known []*pflag.Flag) *Sources {
	s := &Sources{typed: map[string][]string{}, places: map[string]string{}, getenv: getenv, known: known}
	parsed.Visit(func(flag *pflag.Flag) {
		s.typed[flag.Name] = []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			s.typed[flag.Name] = slices.Clone(list.GetSlice())
		}
	})
	return s
}

// Apply sets flags from the sources, reading the file anew. To reload, pass a
// fresh set, so that a key taken out of the file gives the default again.
func (s *Sources) Apply(ctx context.Context, flags *pflag.FlagSet) error {
	file, err := s.readFile(ctx)
	if err != nil {
		return err
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Changed && flag.Name != "help" {
			err = errors.Join(err, s.apply(flag, file))
		}
	})
	return err
}

// Config is the address that --config gives, or "".
func (s *Sources) Config() string {
	if typed, ok := s.typed[ConfigFlag]; ok {
		return typed[0]
	}
	return strings.TrimSpace(s.getenv(EnvName(ConfigFlag)))
}

func (s *Sources) readFile(ctx context.Context) (map[string]setting, error) {
	address := s.Config()
	if address == "" && mayExist(s.Default) {
		address = s.Default
	}
	if address == "" {
		return nil, nil
	}
	return s.pipes.Read(address, func() (map[string]setting, error) {
		name, text, err := fetch(ctx, address)
		if err != nil {
			return nil, err
		}
		var names []string
		for _, flag := range s.known {
			names = append(names, flag.Name)
		}
		return parse(name, text, names)
	})
}

// setting is a flag's value, and the place to name if it is wrong.
type setting struct {
	values []string
	list   bool // the values are a list's items, to be taken whole
	place  string
}

func (s *Sources) apply(flag *pflag.Flag, file map[string]setting) error {
	list, isList := flag.Value.(pflag.SliceValue)
	found, ok := file[flag.Name]
	if text := strings.TrimSpace(s.getenv(EnvName(flag.Name))); text != "" {
		found, ok = setting{values: []string{text}, place: EnvName(flag.Name)}, true
		if isList {
			found.values = strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
		}
	}
	if values, typed := s.typed[flag.Name]; typed {
		found, ok = setting{values, isList, "--" + flag.Name}, true
	}
	if !ok || s.meantForAnother(flag, found) {
		return nil
	}

	var err error
	switch {
	case found.list && !isList:
		err = errors.New("it takes one value, not a list")
	case found.list:
		err = list.Replace(found.values)
	default:
		for _, value := range found.values {
			err = errors.Join(err, set(flag, value))
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", found.place, err)
	}
	flag.Changed, s.places[flag.Name] = true, found.place
	return nil
}

// Place names the variable, or the file and line, that gave a flag its value. It is
// for a value whose fault shows only after Apply.
func (s *Sources) Place(flag string) string { return cmp.Or(s.places[flag], "--"+flag) }

// meantForAnother reports whether a value suits only another command's flag of
// the same name. For example, format = "dot" is for graph, and export ignores it.
func (s *Sources) meantForAnother(flag *pflag.Flag, found setting) bool {
	takes := func(other *pflag.Flag) bool {
		words, ok := other.Value.(interface{ takes(text string) bool })
		return ok && other.Name == flag.Name && len(found.values) == 1 && words.takes(found.values[0])
	}
	return !takes(flag) && slices.ContainsFunc(s.known, takes)
}

func set(flag *pflag.Flag, value string) error {
	switch flag.Value.Type() {
	case "bool":
		switch strings.ToLower(value) {
		case "true", "yes", "on", "1":
			return flag.Value.Set("true")
		case "false", "no", "off", "0":
			return flag.Value.Set("false")
		}
		return fmt.Errorf("%q is neither true nor false", value)
	case "int":
		if flag.Value.Set(value) != nil {
			return fmt.Errorf("%q is not a whole number", value)
		}
		return nil
	}
	return flag.Value.Set(value)
}
