package rights

import (
	"fmt"
	"strings"
	"unicode"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
)

// Fold gives the one spelling of a namespace. Clients fold a provider's, and
// registries ignore the letter case of a module's.
func Fold(namespace string) string {
	if strings.ContainsFunc(namespace, func(r rune) bool { return r > unicode.MaxASCII }) {
		if folded, err := tfaddr.ParseProviderPart(namespace); err == nil {
			return folded
		}
	}
	return strings.ToLower(namespace)
}

// ParseNamespace folds a namespace, and refuses text that no provider or module could have as one.
func ParseNamespace(text string) (string, error) {
	namespace := Fold(strings.TrimSpace(text))
	if !isNamespace(namespace) {
		return "", remedy.Add(fmt.Errorf("%q is not a namespace", text), "write the corp of corp/db, with no host, / or *")
	}
	return namespace, nil
}

func isNamespace(text string) bool {
	// Only a module's may have an underscore, or two dashes in a row.
	_, err := tfaddr.ParseProviderPart(strings.NewReplacer("_", "x", "--", "xx").Replace(text))
	return err == nil
}
