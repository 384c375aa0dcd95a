package orchestrator

import (
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tfcache/tfcache/internal/testbed"
)

// fill gives every field that is meant for shims a value other than zero.
func fill(value reflect.Value, text string) {
	switch value.Kind() {
	case reflect.Struct:
		for field, inner := range value.Fields() {
			if field.IsExported() && field.Tag.Get("json") != "-" {
				fill(inner, text)
			}
		}
	case reflect.String:
		value.SetString(text)
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int64:
		value.SetInt(7)
	case reflect.Slice:
		value.Set(reflect.ValueOf([]string{text}))
	default:
		value.Set(reflect.ValueOf(&url.URL{Scheme: "https", Host: "tfcache.example.test", Path: "/"}))
	}
}

func TestShimsGetEverySettingAndNoSecret(t *testing.T) {
	dir := t.TempDir()
	var want Options
	fill(reflect.ValueOf(&want).Elem(), dir)
	fill(reflect.ValueOf(&want.derived).Elem(), dir)
	want.Storage.AccessKey, want.Storage.SecretKey = "", ""

	given := want
	given.Storage.AccessKey, given.Storage.SecretKey = "a-secret", "a-secret"
	given.Env, given.Run.CommandLine = []string{"TF_TOKEN_a=a-secret"}, []string{"a-secret"}
	text, err := given.encodeForShims(dir)
	testbed.Must(t, err)
	if strings.Contains(string(text), "a-secret") {
		t.Errorf("the file holds a secret: %s", text)
	}
	got, err := decodeShimSettings(text)
	testbed.Must(t, err)
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Options{}), cmpopts.IgnoreFields(derived{}, "ExecStarted")); diff != "" || got.derived.ExecStarted.IsZero() {
		t.Errorf("exec started at %v; (-exec +shim):\n%s", got.derived.ExecStarted, diff)
	}
}
