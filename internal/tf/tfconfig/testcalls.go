package tfconfig

import (
	"cmp"
	"path/filepath"
	"strings"
)

// KeyedCall is a call with its key in modules.json.
type KeyedCall struct {
	Call
	Key string
}

// TestCalls returns the modules that a root module's tests run. sure is false if
// a test file is not fully understood.
func TestCalls(root string, search Search) (calls []KeyedCall, sure bool) {
	names, err := search.Dialect.testFiles(root, cmp.Or(search.TestDirectory, "tests"))
	sure = err == nil
	for _, name := range names {
		path := filepath.Join(root, name)
		test := search.Memo.read(path, search.Dialect, decodeTest)
		sure = sure && len(test.doubtsAt(path)) == 0
		for _, run := range test.calls {
			calls = append(calls, KeyedCall{run.at(path), strings.Join(append(testPath(name), run.name), ".")})
		}
	}
	return calls, sure
}

// testPath is what comes before a run's name in the key of its module.
func testPath(file string) []string {
	return strings.Split("test/"+strings.TrimSuffix(filepath.ToSlash(file), ".tftest.hcl"), "/")
}
