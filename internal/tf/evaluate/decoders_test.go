package evaluate

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/tfcache/tfcache/internal/userfile"
)

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func TestDataPastALimitIsRefusedOrLeftToTheClient(t *testing.T) {
	aliases := "a0: &a0 [x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ decode, text, limit string }{
		{"jsondecode", nested(101), "100 levels"},
		{"jsondecode", nested(300_000), "100 levels"},
		{"jsondecode", strings.Repeat("9", 2000), "1,000 digits"},
		{"yamldecode", nested(101), "100 levels"},
		{"yamldecode", nested(300_000), "100 levels"},
		{"yamldecode", aliases, "200,000 values"},
		{"csvdecode", strings.Repeat("a\n", 1<<20+1), "2 MiB"},
	} {
		_, err := Functions()[c.decode].Call([]cty.Value{cty.StringVal(c.text)})
		if !errors.Is(err, userfile.ErrOverLimit) || !strings.Contains(err.Error(), c.limit) {
			t.Errorf("%s of %.20q gave %v, want the limit of %s", c.decode, c.text, err, c.limit)
		}
		root := rootOf(t, fmt.Sprintf("locals { x = try(length(%s(file(\"data\"))), 0) }\n-- data --\n%s", c.decode, c.text))
		if got := localX(root); got != "its x is computed" {
			t.Errorf("in a configuration, %s of %.20q gave %q", c.decode, c.text, got)
		}
	}
}

func TestDataAtTheLimitOfNestingIsDecoded(t *testing.T) {
	for _, decode := range []string{"jsondecode", "yamldecode"} {
		if got := localX(rootOf(t, fmt.Sprintf("locals { x = length(%s(%q)) }", decode, nested(100)))); got != "1" {
			t.Errorf("%s gave %q", decode, got)
		}
	}
}
