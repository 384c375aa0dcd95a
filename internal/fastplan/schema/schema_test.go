package schema

import (
	"bytes"
	"context"
	"maps"
	"testing"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/rpc"
)

func entry(name string, version uint64, block string) rpc.Message {
	return rpc.Message{}.With(keyField, []byte(name)).With(valueField, rpc.Message{}.WithUint(versionField, version).With(blockField, []byte(block)))
}

func TestAStubKeepsItsNameAndVersionAndNothingElseChanges(t *testing.T) {
	const laterField = 99
	reply := rpc.Message{}.With(resourcesField, entry("used", 1, "kept")).With(resourcesField, entry("unused", 7, "dropped")).
		With(dataSourcesField, entry("unread", 0, "dropped")).With(laterField, entry("unused", 2, "kept"))
	want := rpc.Message{}.With(resourcesField, entry("used", 1, "kept")).With(resourcesField, entry("unused", 7, "")).
		With(dataSourcesField, entry("unread", 0, "")).With(laterField, entry("unused", 2, "kept"))
	got, stubbed, err := Stub(reply, Types{"used": true})
	if err != nil || !bytes.Equal(got, want) || !maps.Equal(stubbed, Types{"unused": true, "unread": true}) {
		t.Errorf("got %q, with %v stubbed, and %v; want %q", got, stubbed, err, want)
	}
}

func FuzzStub(f *testing.F) {
	f.Add([]byte(rpc.Message{}.With(resourcesField, entry("a", 1, "b"))))
	f.Add([]byte{0x12, 0x80})
	f.Fuzz(func(t *testing.T, reply []byte) {
		once, _, err := Stub(reply, Types{})
		if err != nil {
			return
		}
		if twice, _, err := Stub(once, Types{}); err != nil || !bytes.Equal(once, twice) {
			t.Errorf("stubbing %q again gave %q and %v", once, twice, err)
		}
	})
}

func TestSchemasAreTheSameInAnyOrder(t *testing.T) {
	pair := func(first, second rpc.Message) rpc.Message {
		return rpc.Message{}.With(resourcesField, first).With(resourcesField, second)
	}
	a, b := entry("a", 0, "x"), entry("b", 0, "x")
	if !Same(pair(a, b), pair(b, a)) || Same(pair(a, b), pair(a, entry("b", 0, "y"))) {
		t.Error("want the order to be ignored, and the content not")
	}
}

func TestWhichVariablesBearOnASchema(t *testing.T) {
	base := []string{"HOME=/home/a", "AWS_SESSION_TOKEN=first"}
	for entry, bears := range map[string]bool{
		"TF_VAR_name=a": false, "TF_VAR_with-dash=a": false, "PWD=/other": false, "GITHUB_RUN_ID=2": false, "TG_CTX_COMMAND=plan": false,
		"AWS_SESSION_TOKEN=renewed": false, "AWS_SESSION_TOKEN=": true, "ARM_CLIENT_SECRET=a": true,
		"ARM_FIVEPOINTZERO_BETA=true": true, "TF_AWS_EXPERIMENT=1": true, "HOME=/home/b": true,
	} {
		if got := settings(base) != settings(append(base[:2:2], entry)); got != bears {
			t.Errorf("%s changes the key: %v, want %v", entry, got, bears)
		}
	}
}

func TestOnlyALargeSchemaWithoutDiagnosticsIsStored(t *testing.T) {
	const diagnosticsField = 4
	large := func() rpc.Message { return rpc.Message{}.With(resourcesField, make([]byte, LargeSize)) }
	for name, c := range map[string]struct {
		reply    rpc.Message
		distrust bool
		stored   bool
	}{
		"large":          {reply: large(), stored: true},
		"small":          {reply: rpc.Message{}.With(resourcesField, nil)},
		"with a warning": {reply: large().With(diagnosticsField, nil)},
		"distrusted":     {reply: large(), distrust: true},
	} {
		store := NewStore(records.In(atomicfile.Folder{Dir: t.TempDir()}), "h1:a", nil)
		ask := func(context.Context, rpc.Method) (rpc.Message, error) { return c.reply, nil }
		if _, stored, err := store.Get(t.Context(), rpc.Protocol(5).SchemaMethod(), ask); stored || err != nil {
			t.Fatalf("%s: an empty store answered: %v", name, err)
		}
		if c.distrust {
			store.Distrust()
		}
		reply, stored, err := store.Get(t.Context(), rpc.Protocol(5).SchemaMethod(), ask)
		if err != nil || stored != c.stored || !bytes.Equal(reply, c.reply) {
			t.Errorf("%s: stored is %v, with %d bytes and %v", name, stored, len(reply), err)
		}
	}
}
