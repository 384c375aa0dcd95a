package layout

import "strings"

// Dates has a record for each provider and module whose versions have had to wait.
const Dates = "v1/dates"

// DatesOf is the key of the release dates of the package that has this [ProviderFolder] or
// [ModuleFolder]. It lies outside that folder, which a prune may remove: the day on
// which a version was first seen cannot be fetched again.
func DatesOf(folder string) string { return Dates + strings.TrimPrefix(folder, "v1") + ".json" }
