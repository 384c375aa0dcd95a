// Package postgres starts a real PostgreSQL on loopback for a test, for the clients' pg backend.
package postgres

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// The server's one account.
const (
	User     = "tfcache"
	Password = "tfcache-pg-secret"
)

// Server is a running PostgreSQL. Starting one takes a second or two, so let
// subtests share it, each with its own [Server.Database].
type Server struct {
	programs, dir string
	address       string
}

// Start runs a PostgreSQL until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	installed := filepath.Dir(filepath.Dir(testbed.Tool(t, tools.PostgreSQL)))
	s := &Server{dir: testbed.TempDir(t)}
	s.programs = filepath.Join(handOver(t, s.dir, installed), "bin")
	passwordFile, data := filepath.Join(s.dir, "password"), filepath.Join(s.dir, "data")
	testbed.Must(t, os.WriteFile(passwordFile, []byte(Password), 0o644))
	run(t, s.command("initdb", "--pgdata", data, "--username", User, "--pwfile", passwordFile, "--auth", "password", "--no-sync", "--no-locale", "--encoding", "UTF8"))
	var output string
	// Another test may take the port before PostgreSQL does.
	for range 5 {
		s.address = testbed.FreeAddress(t)
		host, port, _ := net.SplitHostPort(s.address)
		process := testbed.Start(t, s.command("postgres", "-D", data, "-h", host, "-p", port, "-F", "--unix_socket_directories=", "--shared_buffers=16MB"))
		if ready(t, process) {
			// If it were killed, it would leave its shared memory behind.
			t.Cleanup(func() {
				testbed.Must(t, process.Signal(os.Interrupt))
				process.Wait()
			})
			return s
		}
		output = process.Output()
	}
	t.Fatalf("PostgreSQL did not start:\n%s", output)
	return nil
}

func ready(t testing.TB, process *testbed.Process) (up bool) {
	testbed.Until(t, "PostgreSQL to start", func() bool {
		select {
		case <-process.Done():
			return true
		default:
			up = strings.Contains(process.Output(), "ready to accept connections")
			return up
		}
	})
	return up
}

// Database makes an empty database, and returns its conn_str, which holds the password.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := "db_" + strings.ToLower(rand.Text()[:12])
	run(t, s.command("createdb", "--maintenance-db", s.connection("postgres"), name))
	return s.connection(name)
}

func (s *Server) connection(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", User, Password, s.address, database)
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(s.programs, program), args...)
	command.Dir, command.Env = s.dir, []string{"HOME=" + s.dir, "LC_ALL=C", "PATH=" + os.Getenv("PATH")}
	dropRoot(command)
	return command
}

func run(t testing.TB, command *exec.Cmd) {
	t.Helper()
	if result := testbed.Start(t, command).Wait(); result.Exit != 0 {
		t.Fatal(result)
	}
}
