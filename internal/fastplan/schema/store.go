package schema

import (
	"context"

	"github.com/tfcache/tfcache/internal/fastplan/records"
	"github.com/tfcache/tfcache/internal/fastplan/rpc"
	"github.com/tfcache/tfcache/registry"
)

// LargeSize is the size from which a schema is stored and stubbed. A smaller one
// is cheap to ask for, and is more often made from files that no key covers.
const LargeSize = 512 << 10

// Ask calls a method of a running provider that takes no arguments.
type Ask func(context.Context, rpc.Method) (rpc.Message, error)

// Store holds the schemas of one package, as they are in one environment.
type Store struct {
	records  records.Folder
	tree     registry.Hash
	settings string
}

// NewStore returns the store of the package with this "h1:" hash.
func NewStore(folder records.Folder, tree registry.Hash, env []string) Store {
	return Store{folder, tree, settings(env)}
}

// Get returns the stored reply to a method, or asks for the reply and stores it.
// Of the units that find none at the same time, one asks and the others wait.
func (s Store) Get(ctx context.Context, method rpc.Method, ask Ask) (reply rpc.Message, stored bool, err error) {
	if _, varies := s.records.Get(s.variesKey()); varies {
		reply, err = ask(ctx, method)
		return reply, false, err
	}
	stored = true
	reply, err = s.records.Once(ctx, records.KeyOf(string(method), string(s.tree), s.settings), func() ([]byte, bool, error) {
		stored = false
		reply, err := ask(ctx, method)
		keep := !method.HasDiagnostics(reply) && (method.Kind() != rpc.Schema || len(reply) >= LargeSize)
		return reply, keep, err
	})
	return reply, stored, err
}

// Distrust records that the package's schema depends on something that the key
// leaves out, such as a file. From then on, Get always asks the provider.
func (s Store) Distrust() { s.records.Put(s.variesKey(), nil) }

func (s Store) variesKey() records.Key { return records.KeyOf("schema varies", string(s.tree)) }
