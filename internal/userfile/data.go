package userfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// HCL's decoding functions need hundreds of bytes for each value, and go over a
// value once more for each level above it. So their limits are lower than a file's.
const (
	maxData                 = 2 * mebibyte
	errLargeData limitError = "the text is larger than the limit of 2 MiB"

	maxDataDepth            = 100
	errDeepData  limitError = "the text nests deeper than the limit of 100 levels"

	maxYAMLValues                   = 200_000
	errTooManyYAMLValues limitError = "the text, with its aliases filled in, has more than the limit of 200,000 values"
)

// CheckCSV refuses a text that is too much for csvdecode.
func CheckCSV(text string) error {
	if len(text) > maxData {
		return errLargeData
	}
	return nil
}

// CheckJSON refuses a text that is too much for jsondecode. It need not be valid.
func CheckJSON(text string) error {
	if len(text) > maxData {
		return errLargeData
	}
	switch s, over := countJSON([]byte(text), maxTokens, errTooManyTokens); {
	case s.depth > maxDataDepth:
		return errDeepData
	case over != nil:
		return over.limit
	}
	return nil
}

// CheckYAML refuses a text that is too much for yamldecode. It need not be valid.
func CheckYAML(text string) error {
	if len(text) > maxData {
		return errLargeData
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil && strings.Contains(err.Error(), "exceeded max depth") {
		return errDeepData
	}
	values := 0
	return countYAML(&document, 0, &values)
}

// countYAML follows aliases, since a few lines of them can stand for billions of values.
func countYAML(node *yaml.Node, depth int, values *int) error {
	if node.Alias != nil {
		node = node.Alias
	}
	*values++
	switch {
	case *values > maxYAMLValues:
		return errTooManyYAMLValues
	case depth > maxDataDepth && node.Kind != yaml.ScalarNode:
		return errDeepData
	}
	for _, child := range node.Content {
		if err := countYAML(child, depth+1, values); err != nil {
			return err
		}
	}
	return nil
}
