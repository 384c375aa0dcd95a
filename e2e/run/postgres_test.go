package run

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/postgres"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// Terraform takes one lock for the whole database while it creates a state, and fails at once if
// that is held. The test holds it at first, so that the units are sure to collide.
func TestNewUnitsThatCollideInPostgresAreTriedAgain(t *testing.T) {
	t.Parallel()
	bed, database := testbed.New(t), postgres.Start(t).Database(t)
	for i := range 8 {
		bed.Write(fmt.Sprintf("unit%d/main.tf", i), fmt.Sprintf("terraform {\n  backend \"pg\" {\n    schema_name = \"unit%d\"\n  }\n}\n", i))
	}
	psql := bed.Command(filepath.Join(filepath.Dir(testbed.Tool(t, tools.PostgreSQL)), "psql"), database)
	psql.Stdin = nil
	session, err := psql.StdinPipe()
	testbed.Must(t, err)
	holder := testbed.Start(t, psql)
	fmt.Fprintln(session, "SELECT pg_advisory_lock(-1);")
	holder.Until("it holds the lock", func() bool { return strings.Contains(holder.Output(), "(1 row)") })

	run := bed.With("PG_CONN_STR="+database).
		Start("tfcache", "run", "--tf-path", testbed.PinnedClient(t, tools.Terraform).Path, "--parallelism", "8", "--", "apply", "-auto-approve")
	run.Until("a unit has collided", func() bool { return strings.Contains(run.Output(), `retry "postgres"`) })
	testbed.Must(t, session.Close())
	expect(t, run.Wait(), 0, "8 unchanged", "retried")
}
