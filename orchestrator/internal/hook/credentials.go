package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/usertext"
)

// Credentials are the variables that a hook has printed, by name.
type Credentials map[string]string

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	// settled are the variables from which a run's order and safety were worked out, before any hook ran.
	settled = regexp.MustCompile(`(?i)^TF_(?:WORKSPACE|DATA_DIR|CLI_ARGS.*)$`)
	// public are the variables that come with credentials and are none. Their values are in every plan.
	public = regexp.MustCompile(`_(?:REGION|PROFILE)$`)
)

// ReadCredentials takes lines of NAME=value, or one JSON object of strings. An
// error quotes none of the output, and comes with all that could be read.
func ReadCredentials(output []byte) (Credentials, error) {
	text, err := usertext.Decode(output)
	if err != nil {
		return nil, errors.New("what it printed is not text")
	}
	read := readLines
	if strings.HasPrefix(strings.TrimSpace(string(text)), "{") {
		read = readObject
	}
	found, err := read(string(text))
	for _, name := range slices.Sorted(maps.Keys(found)) {
		switch {
		case err != nil:
		case !variableName.MatchString(name) || strings.Contains(found[name], "\x00"):
			err = errors.New("it printed a name or a value that no environment can hold")
		case settled.MatchString(name):
			err = remedy.Add(fmt.Errorf("it cannot set %s", name), "set that in tfcache.hcl")
		}
	}
	return found, err
}

func readObject(text string) (found Credentials, _ error) {
	if json.Unmarshal([]byte(text), &found) != nil {
		return found, errors.New("what it printed is not a JSON object of strings")
	}
	return found, nil
}

func readLines(text string) (found Credentials, err error) {
	found = Credentials{}
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, assigns := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		value, closed := unquote(value)
		if assigns && closed && variableName.MatchString(name) {
			found[name] = value
		} else if err == nil {
			err = remedy.Add(fmt.Errorf("line %d of what it printed is not NAME=value", i+1), "print messages to standard error, and a value of several lines as JSON")
		}
	}
	return found, err
}

// unquote takes off one pair of quotes. Nothing between them is expanded or unescaped.
func unquote(value string) (_ string, closed bool) {
	if value == "" || value[0] != '"' && value[0] != '\'' {
		return value, true
	}
	return strings.CutSuffix(value[1:], value[:1])
}

// Env returns "NAME=value" entries.
func (c Credentials) Env() (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		entries = append(entries, name+"="+c[name])
	}
	return entries
}

// Secrets returns the values to hide.
func (c Credentials) Secrets() (values []string) {
	for name, value := range c {
		if !public.MatchString(name) {
			values = append(values, value)
		}
	}
	return values
}

// SecretVariables names the client's input variables that are among the secrets.
func (c Credentials) SecretVariables() (names []string) {
	for name := range c {
		if variable, isInput := strings.CutPrefix(name, "TF_VAR_"); isInput && !public.MatchString(name) {
			names = append(names, variable)
		}
	}
	return names
}
